"""NCBI, BC5CDR, CADEC, PsyTAR and HPO, their folds, and BioSyn's files."""
