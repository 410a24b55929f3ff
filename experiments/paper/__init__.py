"""One script for each table or figure of the HCN paper. docs/papers.md lists them with their results."""
