# The paper gives no count of models here; 999 is its count for Purchase100.
format: 1
title: The paper's setups on CIFAR-100
data: {name: cifar100}
recipe: cifar100-cnn
p_per_class: 400
mirror: true
setups:
  - name: cifar100-i
    paper: cifar100-i
    train_sizes: [2500]
  - name: cifar100-ii
    paper: cifar100-ii
    train_sizes: [5000]
