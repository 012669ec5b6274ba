# A slice of HPO and BERT-tiny: under a minute a notebook. For tests; its numbers mean little.
profile: smoke
hpo_root: "HP:0000818" # the endocrine system
hpo_mentions: 120
max_variants: 2
ranker_epochs: 1
triplet_batch: 96
attack_items: 8
attack_gallery: 200
attack_steps: 3
epsilons: [0.1, 1.0]
attack_targets: 2
universal_epsilons: [0.3, 3.0]
lambdas: [0.1]
probe_items: 20
search_items: 6
search_budget: 9
hardened_epochs: 1
ugt_concepts: 12
ugt_folds: 1
transformer_folds: 0
recurrent_epochs: 2
bert_epochs: 1
