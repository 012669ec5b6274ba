"""Transformations and attacks. They know models only by the protocols in lib.protocols."""
