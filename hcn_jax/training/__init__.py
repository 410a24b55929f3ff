"""Recipes, the pure step, the loop, and the run folder."""
