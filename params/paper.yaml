# The papers' corpora, vocabularies, encoders and settings, with three seeds. Needs a GPU.
profile: paper
seeds: [0, 1, 2]
datasets: [ncbi, bc5cdr-disease, bc5cdr-chemical]
chemical_vocabulary: ctd
max_variants: 32
retriever: bm25
ranker_encoders: &encoders
  - dmis-lab/biobert-base-cased-v1.1
  - emilyalsentzer/Bio_ClinicalBERT
  - microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext
  - google-bert/bert-base-uncased
ranker_epochs: 10
ranker_rate: 1.0e-5
freeze_words: false
