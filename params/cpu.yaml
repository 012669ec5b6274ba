# The papers' corpora with whole test sets, on encoders that 2 cores can train. These results are committed.
profile: cpu
datasets: [ncbi, bc5cdr-disease, bc5cdr-chemical]
max_variants: 2
ranker_encoders: [cross-encoder/ms-marco-MiniLM-L6-v2]
ranker_rate: 1.0e-4
