# HPO and BERT-tiny: no corpus download, and minutes on 2 cores. docs/parameters.md lists the values it inherits.
profile: quick
hpo_mentions: 600
max_variants: 2
ranker_pairs: names # no worse on dev here, so one ranker serves both tracks
attack_items: 32
attack_targets: 10
lambdas: [0.1, 1.0] # each value trains a ranker
probe_items: 150
search_items: 20
ugt_concepts: 60
ugt_folds: 2
transformer_folds: 0
