extends: default
title: A small MLP on MNIST
data: {name: mnist}
paper: mnist-ii
recipe: mnist-small-mlp
