format: 1
title: The paper's setups on Purchase100
data: {name: purchase100}
recipe: purchase100-keras
setups:
  - name: purchase100-i
    paper: purchase100-i
    train_sizes: [2500]
  - name: purchase100-ii
    paper: purchase100-ii
    train_sizes: [5000, 10000]
    leave_out: {members: 5000}
    reseeded: 50
    flips: [reference_split, soft_labels, unlabelled_records, distilled_sharing, recipe=scripts]
  - name: purchase100-iii
    paper: purchase100-iii
    train_sizes: [10000]
  - name: purchase100-iv
    paper: purchase100-iv
    recipe: {clip_norm: 2}
    train_sizes: [10000]
    n_models: [29, 15]
    flips: [clipping]
