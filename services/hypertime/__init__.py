"""Warped Hypertime: p(a|t) for a value that follows rhythms. `fit.py` outlines the method."""
