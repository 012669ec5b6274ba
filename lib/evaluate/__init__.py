"""Predictions in, scores with intervals out."""
