"""The second paper's models, which classify a phrase into one of the training set's concepts."""
