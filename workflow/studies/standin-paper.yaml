# The paper's four Purchase100 setups and its MLP at 29 models, with the flips of R's and D's banks.
format: 1
title: The paper's MLP on the Purchase100 stand-in
data: {name: standin}
recipe: purchase100-mlp
n_models: [29, 15]
targets: 3
setups:
  - name: purchase100-i
    paper: purchase100-i
    train_sizes: [2500]
    flips: [reference_split, soft_labels, unlabelled_records, distilled_sharing]
  - name: purchase100-ii
    paper: purchase100-ii
    train_sizes: [5000, 10000]
    leave_out: {members: 300, models: 29}
    reseeded: 50
  - name: purchase100-iii
    paper: purchase100-iii
    train_sizes: [10000]
  - name: purchase100-iv
    paper: purchase100-iv
    recipe: {clip_norm: 2}
    train_sizes: [10000]
