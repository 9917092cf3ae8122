extends: cifar10
title: CIFAR10 I at 29 models
data: {records: 20000}
n_models: [29, 15]
targets: 3
setups:
  - name: cifar10-i
    paper: cifar10-i
    train_sizes: [2500]
