# The default model, small enough to sweep in a few minutes on 2 cores.
data:
  vocabulary: 6000
network:
  size: 128
  encoder_size: 64
predictor:
  epochs: 1
training:
  epochs: 2
  batch_size: 96
  learning_rate: 0.006
test_messages: 1000
