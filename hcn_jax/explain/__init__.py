"""Reading a trained model: criteria, evidence, names, feedback and measures of quality."""
