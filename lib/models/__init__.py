"""The papers' models, and those that they are compared with."""
