# Every stage at a small size. It shows the report's form, and is too small to cite.
extends: default
title: A quick trial on the Purchase100 stand-in
data: {records: 12000}
recipe: {batch_size: 128}
train_sizes: [1000, 1500]
n_models: [29, 15]
targets: 3
leave_out: {members: 60, models: 10}
reseeded: 10
