# Every parameter of release 1e0b442, with its value in that release's cpu profile.
profile: cpu
out: null
cache: null
device: auto
precision: auto
seeds: [0]
datasets: [ncbi, bc5cdr-disease, bc5cdr-chemical]
chemical_vocabulary: mesh
hpo_root: HP:0000118
hpo_mentions: 2000
expand_abbreviations: true
lowercase: true
strip_punctuation: true
split_composites: false
max_variants: 2
fraction: 0.0
importance: gradient
retriever: tfidf
ranker_encoders: [cross-encoder/ms-marco-MiniLM-L6-v2]
ranker_epochs: 2
ranker_rate: 0.0001
ranker_batch: 32
spread_seeds: []
freeze_words: true
large_encoder: google-bert/bert-base-uncased
large_epochs: 1
large_rate: 3.0e-05
extra_seeds: [1, 2]
triplet_encoders: [sentence-transformers/all-MiniLM-L6-v2]
chemical_encoder: google/bert_uncased_L-2_H-128_A-2
triplet_epochs: 1
triplet_rate: 0.0001
chemical_rate: 0.001
triplet_warmup: 0.1
triplet_batch: 384
triplet_chunk: 384
triplet_names: 90000
attack_datasets: [ncbi, bc5cdr-chemical]
attack_items: 64
attack_gallery: 5000
attack_steps: 10
epsilons: [0.03, 0.1, 0.3, 1.0]
alpha: 0.75
mitigation_dataset: null
entropy_weight: 0.1
lambdas: [0.01, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 5.0]
sweep_encoder: google/bert_uncased_L-2_H-128_A-2
sweep_rate: 0.0003
probe_items: 500
search_items: 50
search_budget: 45
hardened_epochs: 2
hardened_rate: 3.0e-05
false_rejection: 0.05
ugt_datasets: [cadec, psytar, smm4h]
ugt_concepts: 150
ugt_folds: 0
transformer_folds: 2
smm4h_folder: null
cadec_folder: null
elmo_folder: null
word2vec_file: null
mrconso_file: null
recurrent_epochs: 6
recurrent_rate: 0.02
recurrent_batch: 128
ugt_encoder: sentence-transformers/all-MiniLM-L6-v2
kernel_encoder: sentence-transformers/all-MiniLM-L6-v2
bert_epochs: 2
bert_rate: 0.0003
bert_batch: 64
