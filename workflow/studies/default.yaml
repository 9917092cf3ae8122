# Purchase100 II's design with a small MLP: every combination of the five toggles.
format: 1
title: A small MLP on the Purchase100 stand-in
data: {name: standin}
paper: purchase100-ii
recipe: standin-small-mlp
train_sizes: [5000, 10000]
n_models: [999, 29, 15]
targets: 10
leave_out: {}
reseeded: 50
