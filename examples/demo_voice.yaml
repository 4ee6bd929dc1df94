# The voice of `make demo`. examples/demo_corpus.py writes its corpus.
base: finetune
data:
  train: ../logs/demo_corpus
train:
  max_steps: 250    # fewer than usual, so that you wait only a few minutes
  scoring_share: 0    # CER and predicted MOS would need downloads
