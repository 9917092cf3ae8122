extends: cifar100
title: CIFAR100 I at 29 models
data: {records: 20000}
n_models: [29, 15]
targets: 5
setups:
  - name: cifar100-i
    paper: cifar100-i
    train_sizes: [2500]
