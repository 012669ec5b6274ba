"""Normalizers and their training."""
