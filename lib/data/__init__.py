"""Files in, Vocabulary and Corpus out."""
