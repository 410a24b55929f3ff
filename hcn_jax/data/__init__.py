"""Readers of labelled images, and augmentation."""
