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
ranker_pairs: names
ranker_epochs: 10
ranker_rate: 1.0e-5
ranker_decay: false
freeze_words: false
triplet_encoders: *encoders
triplet_epochs: 3
triplet_rate: 3.0e-5
triplet_warmup: 0.0
triplet_batch: 1024
triplet_chunk: 128 # holds activations for an eighth of the batch at a time, for GPUs with 8 GB
attack_items: 200
attack_gallery: 50000
attack_steps: 24
sibling_encoder: google-bert/bert-base-uncased
sweep_encoder: dmis-lab/biobert-base-cased-v1.1
sweep_rate: 1.0e-5
search_items: 1000
search_budget: 300
hardened_rate: 1.0e-5
ugt_datasets: [cadec, psytar, smm4h]
transformer_folds: 0
word_vectors: spacy
recurrent_epochs: 30
recurrent_rate: 3.0e-3
ugt_encoder: google-bert/bert-base-uncased
kernel_encoder: sentence-transformers/all-MiniLM-L6-v2
bert_epochs: 20
bert_rate: 5.0e-5
