format: 1
title: The paper's setups on CIFAR-10
data: {name: cifar10}
recipe: cifar10-alexnet
n_models: [399, 29, 15]
p_per_class: 400
mirror: true
setups:
  - name: cifar10-i
    paper: cifar10-i
    train_sizes: [2500]
  - name: cifar10-ii
    paper: cifar10-ii
    train_sizes: [5000]
  - name: cifar10-iii
    paper: cifar10-iii
    recipe: cifar10-vgg
    train_sizes: [10000]
    n_models: [29, 15]
  - name: cifar10-iv
    paper: cifar10-iv
    recipe: cifar10-wrn
    train_sizes: [25000]
    n_models: [15, 29]
    targets: 1
    population: false
    flips: [inference_mode, adam_epsilon, recipe=defaults]
