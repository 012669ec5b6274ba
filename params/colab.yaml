# The paper profile cut down for one free Colab runtime: BioBERT on NCBI, with one seed. Needs a GPU, and has not been run.
# docs/hosted.md counts its steps.
profile: colab
datasets: [ncbi]
max_variants: 32
retriever: bm25
ranker_encoders: &encoders [dmis-lab/biobert-base-cased-v1.1]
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
triplet_chunk: 128
attack_items: 200
attack_gallery: 50000
attack_steps: 24
sibling_encoder: google-bert/bert-base-uncased
lambdas: [0.1, 1.0] # each value but the paper's 0.1 trains one more ranker
sweep_encoder: dmis-lab/biobert-base-cased-v1.1
sweep_rate: 1.0e-5
hardened_rate: 1.0e-5
ugt_datasets: [cadec]
ugt_folds: 1
transformer_folds: 0
word_vectors: spacy
recurrent_epochs: 30
recurrent_rate: 3.0e-3
ugt_encoder: google-bert/bert-base-uncased
kernel_encoder: sentence-transformers/all-MiniLM-L6-v2
bert_epochs: 20
bert_rate: 5.0e-5
