# Sections 6.1, 6.2 and 6.5 of the paper. It does not give lambda or the predictor's entropy weight.
data:
  vocabulary: 30000
  min_count: 1
  specificity: paper
network:
  size: 512
  encoder_size: 512
  memory_size: 512
  exact_progress: false
  output: full
  dropout: 0.0
predictor:
  kind: independent
  size: 512
  entropy_weight: 0.1
  epochs: 100
training:
  optimizer: adadelta
  learning_rate: 1.0
  weight_decay: 0.0
  batch_size: 200
  clip_norm: 5.0
  patience: 2
  epochs: 100
  min_steps: 1
  state_loss_weight: 0.1
sweep:
  lambdas: [0.1, 0.0, 0.03, 0.3, 1.0]
test_messages: 10000
