"""Jayaraman, Sha and Grauman (2014): named attributes that resist sharing features with their correlates.

Shapes: Q examples, K classes, M attributes, W windows, F descriptor values, D features after reduction.
"""
