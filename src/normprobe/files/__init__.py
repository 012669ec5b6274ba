"""Users' files in; mentions and vocabularies out."""
