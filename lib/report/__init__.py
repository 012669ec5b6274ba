"""Scores in, tables, figures and pages out."""
