extends: mnist
title: MNIST I at 29 models
n_models: [29, 15]
targets: 10
setups:
  - name: mnist-i
    paper: mnist-i
    train_sizes: [2500]
