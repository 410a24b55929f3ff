"""Names for attributes, proposed by an image-text model or taken from a user's attribute labels."""

from hcn_jax.explain.naming.proposals import label_names, phrase_names, with_names

__all__ = ["label_names", "phrase_names", "with_names"]
