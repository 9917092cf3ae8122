# The paper gives no count of models here; 999 is its count for Purchase100.
format: 1
title: The paper's setups on MNIST
data: {name: mnist}
recipe: mnist-cnn
setups:
  - name: mnist-i
    paper: mnist-i
    train_sizes: [2500]
  - name: mnist-ii
    paper: mnist-ii
    train_sizes: [5000]
