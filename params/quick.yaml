# HPO and BERT-tiny: no corpus download, and minutes on 2 cores. docs/parameters.md lists the values it inherits.
profile: quick
lambdas: [0.1, 1.0] # each value trains a ranker
