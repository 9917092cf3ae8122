# How models are trained, by name. The fields and their defaults are in mia/study/recipe.py:
# unless a recipe says otherwise, SGD with momentum 0.9, a linear warm-up, then cosine decay.
# The paper states few of these values. Ours were chosen by training and test accuracy and by
# how closely distilled models fit their teacher, never by an attack's result.

# Ours throughout: a model small enough to train 999 times on a laptop.
standin-small-mlp: &small-mlp
  model: small_mlp
  learning_rate: 1.0
  batch_size: 256
  epochs: 5

mnist-small-mlp: *small-mlp

# The paper's: the widths, and SGD. The rest is our inference; docs/comparison.md has the evidence.
# Keras's defaults give the initialisation and the rate, and the lab's Keras tutorial of 2021 the
# batch size and the input range. ReLU and the epochs are our choice. Where a setup clips gradients,
# only clipping per batch comes near the paper's accuracies.
purchase100-keras:
  model: paper_mlp
  init: glorot_uniform
  input_scaling: unit_range
  learning_rate: 0.01
  momentum: 0
  schedule: constant
  batch_size: 64
  epochs: 100
  clip_per: batch

# The paper's: the widths, and SGD. The rest is from the same lab's RMIA code, but for our warm-up.
purchase100-mlp:
  model: paper_mlp
  learning_rate: 0.1
  batch_size: 256
  epochs: 50
  weight_decay: 0.0005

# The paper's: 32 and 64 filters, max pooling, and SGD. The rest is ours.
mnist-cnn:
  model: small_cnn
  learning_rate: 0.05
  batch_size: 64
  epochs: 10

cifar100-cnn:
  model: small_cnn
  learning_rate: 0.03
  batch_size: 64
  epochs: 20

# The paper's: AlexNet, and Adam. The rate is from the lab's own rerun. The rest is ours.
cifar10-alexnet:
  model: alexnet
  optimiser: adam
  learning_rate: 0.001
  batch_size: 64
  epochs: 30

# The paper's: three VGG blocks, momentum SGD, and an L2 penalty of 0.001. The rest is ours.
cifar10-vgg:
  model: vgg3
  learning_rate: 0.02
  batch_size: 64
  epochs: 30
  weight_decay: 0.001

# The paper's: WideResNet 28-2, and Adam. The rest is from the authors' code and its scripts,
# except for the position of Adam's epsilon, which is the discrepancy `adam_epsilon`.
cifar10-wrn:
  model: wrn28_2
  optimiser: adam
  adam_eps: 1.0e-7
  schedule: constant
  learning_rate: 0.001
  batch_size: 32
  epochs: 100
  weight_decay: 0.0005
