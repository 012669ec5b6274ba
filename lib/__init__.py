"""The two papers' corpora, models and attacks, which the notebooks import.

Its modules import each other by relative names, since normprobe also loads it under a private one.
"""
