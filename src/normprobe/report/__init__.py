"""Rows in; scores, tables and figures out. Nothing here imports torch."""
