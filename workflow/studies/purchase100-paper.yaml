# The paper's four Purchase100 setups on real data, at a scale that two cores run in four hours. The
# flips that need models are in the cheapest setup.
format: 1
title: The paper's Purchase100 setups
data: {name: purchase100}
recipe: purchase100-keras
n_models: 15
targets: 3
teachers: 1
setups:
  - name: purchase100-i
    paper: purchase100-i
    train_sizes: [2500]
    targets: 5
    flips: [reference_split, soft_labels, unlabelled_records, distilled_sharing, recipe=scripts]
  - name: purchase100-ii
    paper: purchase100-ii
    train_sizes: [5000]
    n_models: [29, 15]
    targets: 10
    teachers: 5
    reference_models: 499
    leave_out: {members: 300, models: 29}
    reseeded: 50
  - name: purchase100-iii
    paper: purchase100-iii
    # The second size uses the models of setup II.
    train_sizes: [10000, 5000]
  - name: purchase100-iv
    paper: purchase100-iv
    recipe: {clip_norm: 2}
    train_sizes: [10000]
