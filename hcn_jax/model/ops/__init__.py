"""The layers of the from-scratch networks, twice: `direct` and `tuned` give the same values, up to rounding.

Each works in a layout of its own, between its `arrange` and its `restore`; channels come last in both.
"""
