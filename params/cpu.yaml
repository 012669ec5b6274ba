# The papers' corpora with whole test sets, on encoders that 2 cores can train. These results are committed.
profile: cpu
datasets: [ncbi, bc5cdr-disease, bc5cdr-chemical]
max_variants: 2
ranker_encoders: [cross-encoder/ms-marco-MiniLM-L6-v2]
ranker_rate: 1.0e-4
large_encoder: google-bert/bert-base-uncased
authors_encoder: google-bert/bert-base-uncased
authors_epochs: 5
extra_seeds: [1, 2]
triplet_encoders: [sentence-transformers/all-MiniLM-L6-v2]
chemical_encoder: google/bert_uncased_L-2_H-128_A-2
triplet_rate: 1.0e-4
chemical_rate: 1.0e-3
triplet_names: 90000
attack_datasets: [ncbi, bc5cdr-chemical]
attack_gallery: 5000
sibling_encoder: google-bert/bert-base-uncased
hardened_rate: 3.0e-5
ugt_datasets: [cadec, psytar, smm4h]
ugt_encoder: sentence-transformers/all-MiniLM-L6-v2
kernel_encoder: sentence-transformers/all-MiniLM-L6-v2
bert_epochs: 2
transformer_folds: 0
word_vectors: spacy
recurrent_epochs: 6
recurrent_rate: 2.0e-2
recurrent_batch: 128
