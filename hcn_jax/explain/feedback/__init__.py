"""Correcting a trained model without retraining it (the HCN paper's sections 3.4 and 4.7)."""
