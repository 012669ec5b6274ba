"""Profiles, the cache, the papermill driver and the command line."""
