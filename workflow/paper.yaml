# What the paper reports and claims. A number with `confirmed: false` is second-hand: it comes from
# a digest of arXiv v4 and has not been checked against the paper itself. If you have the PDF, check
# it here, set `confirmed: true`, and run the study again; nothing is retrained.
format: 1
title: Enhanced Membership Inference Attacks against Machine Learning Models
authors: [Jiayuan Ye, Aadyaa Maddi, Sasi Kumar Murakonda, Vincent Bindschaedler, Reza Shokri]
venue: ACM SIGSAC Conference on Computer and Communications Security (CCS)
year: 2022
arxiv: "2111.09679"

# `recipe` holds only what the paper states. `larger` and `unclipped` name the setup to compare with.
setups:
  purchase100-i:
    title: Purchase100 I
    where: C.2, table 3
    recipe: &mlp {model: paper_mlp, optimiser: sgd}
    train_size: 2500
    n_models: 999
    train_accuracy: {value: 0.9236, confirmed: false}
    test_accuracy: {value: 0.499, confirmed: false}
    auc:
      S: {value: 0.800, confirmed: false}
      P: {value: 0.818, confirmed: false}
      R: {value: 0.825, confirmed: false}
      D: {value: 0.837, confirmed: false}
    larger: purchase100-ii
  purchase100-ii:
    title: Purchase100 II
    where: C.2, table 3
    recipe: *mlp
    train_size: 5000
    n_models: 999
    targets: 10
    train_accuracy: {value: 0.995, confirmed: false}
    test_accuracy: {value: 0.654, confirmed: false}
    auc:
      S: {value: 0.754, confirmed: false}
      P: {value: 0.756, confirmed: false}
      R: {value: 0.808, confirmed: false}
      D: {value: 0.831, confirmed: false}
    larger: purchase100-iii
    # Table 2: agreement on training records, by alpha.
    agreement:
      S-P: {0.05: {value: 0.972, confirmed: false}, 0.3: {value: 0.892, confirmed: true}}
      S-R: {0.05: {value: 0.774, confirmed: false}, 0.3: {value: 0.534, confirmed: false}}
      R-D: {0.05: {value: 0.792, confirmed: false}, 0.3: {value: 0.814, confirmed: false}}
      D-L: {0.05: {value: 0.352, confirmed: false}, 0.3: {value: 0.804, confirmed: true}}
      R-truth: {0.05: {value: 0.204, confirmed: false}, 0.3: {value: 0.730, confirmed: false}}
      D-truth: {0.05: {value: 0.180, confirmed: false}, 0.3: {value: 0.78, confirmed: false}}
      L-truth: {0.05: {value: 0.816, confirmed: false}, 0.3: {value: 0.968, confirmed: false}}
    # Section 5.4: Attack L's AUC on each group of records.
    vulnerability:
      only_r: {value: 0.984, confirmed: true}
      all_right: {value: 0.899, confirmed: false}
      random: {value: 0.805, confirmed: false}
      only_s_and_p: {value: 0.741, confirmed: false}
  purchase100-iii:
    title: Purchase100 III
    where: C.2, table 3
    recipe: *mlp
    train_size: 10000
    n_models: 999
    train_accuracy: {value: 1.0, confirmed: false}
    test_accuracy: {value: 0.755, confirmed: false}
    auc:
      S: {value: 0.687, confirmed: false}
      P: {value: 0.687, confirmed: false}
      R: {value: 0.755, confirmed: false}
      D: {value: 0.768, confirmed: false}
  purchase100-iv:
    title: Purchase100 IV
    where: C.2, table 3
    recipe: {<<: *mlp, clip_norm: 2}
    train_size: 10000
    n_models: 29
    train_accuracy: {value: 0.9574, confirmed: false}
    test_accuracy: {value: 0.7171, confirmed: false}
    auc:
      S: {value: 0.649, confirmed: false}
      P: {value: 0.656, confirmed: false}
      R: {value: 0.701, confirmed: false}
      D: {value: 0.717, confirmed: false}
    unclipped: purchase100-iii
  cifar10-i:
    title: CIFAR10 I
    where: C.2, tables 3 to 6
    recipe: &alexnet {model: alexnet, optimiser: adam}
    train_size: 2500
    n_models: 399
    auc:
      S: {value: 0.870, confirmed: false}
      P: {value: 0.857, confirmed: true}
      R: {value: 0.874, confirmed: true}
      D: {value: 0.871, confirmed: false}
    larger: cifar10-ii
  cifar10-ii:
    title: CIFAR10 II
    where: C.2, tables 3 to 6
    recipe: *alexnet
    train_size: 5000
    n_models: 399
    auc:
      S: {value: 0.860, confirmed: false}
      P: {value: 0.868, confirmed: false}
      R: {value: 0.858, confirmed: false}
      D: {value: 0.889, confirmed: false}
  cifar10-iii:
    title: CIFAR10 III
    where: C.2, tables 3 to 6
    recipe: {model: vgg3, optimiser: sgd, weight_decay: 0.001}
    train_size: 10000
    n_models: 29
    auc:
      S: {value: 0.707, confirmed: false}
      P: {value: 0.709, confirmed: false}
      R: {value: 0.792, confirmed: false}
      D: {value: 0.806, confirmed: false}
  cifar10-iv:
    title: CIFAR10 IV
    where: C.4
    recipe: {model: wrn28_2, optimiser: adam}
    train_size: 25000
    n_models: 15
    targets: 1
    released: true
    auc:
      R: {value: 0.697, confirmed: true}
      D: {value: 0.704, confirmed: true}
      lira_online_fixed: {value: 0.664, confirmed: true}
      lira_offline_fixed: {value: 0.569, confirmed: true}
      global: {value: 0.571, confirmed: true}
  cifar100-i:
    title: CIFAR100 I
    where: C.2, tables 3 to 6
    recipe: &cnn {model: small_cnn, optimiser: sgd}
    train_size: 2500
    auc:
      S: {value: 0.959, confirmed: false}
      P: {value: 0.960, confirmed: false}
      R: {value: 0.964, confirmed: false}
      D: {value: 0.957, confirmed: false}
    larger: cifar100-ii
  cifar100-ii:
    title: CIFAR100 II
    where: C.2, tables 3 to 6
    recipe: *cnn
    train_size: 5000
    auc:
      S: {value: 0.944, confirmed: false}
      P: {value: 0.945, confirmed: false}
      R: {value: 0.945, confirmed: false}
      D: {value: 0.936, confirmed: false}
  mnist-i:
    title: MNIST I
    where: C.2, tables 3 to 6
    recipe: *cnn
    train_size: 2500
    auc: &mnist
      S: {value: 0.50, confirmed: false, approximate: true}
      P: {value: 0.50, confirmed: false, approximate: true}
      R: {value: 0.55, confirmed: false, approximate: true}
      D: {value: 0.55, confirmed: false, approximate: true}
    larger: mnist-ii
  mnist-ii:
    title: MNIST II
    where: C.2, tables 3 to 6
    recipe: *cnn
    train_size: 5000
    auc: *mnist

# Each comparison expands to one contrast per pair: `high` minus `factor` times `low` must exceed
# `bound`. An operand is an attack, a pair (agreement) or a group of records (vulnerability).
# `high_at` and `low_at` evaluate an operand at another model count or setup. A bound of
# `-margin` allows a shortfall up to the study's margin. A claim needs all contrasts of one `option`.
claims:
  - id: p_matches_s
    title: P is at least as strong as S
    where: 4.2, 5.2
    comparisons:
      - {metric: auc, high: [P], low: [S], bound: -0.01}
  - id: r_beats_s_and_p
    title: R has a higher AUC than S and P
    where: 5.2, C.2
    comparisons:
      - {metric: auc, high: [R], low: [S, P]}
  - id: d_beats_r
    title: D has a higher AUC than R
    where: 5.2, C.2
    comparisons:
      - {metric: auc, high: [D], low: [R]}
  - id: attack_order
    title: P matches S, R is above both, and D is above R
    where: 5.2, C.2
    judged: Judged on the AUC. P may be below S by up to the margin.
    comparisons:
      - {metric: auc, high: [P], low: [S], bound: -margin}
      - {metric: auc, high: [R], low: [S, P]}
      - {metric: auc, high: [D], low: [R]}
  - id: tenfold_tpr
    title: At low FPR, R and D have over 10 times the TPR of S and P
    where: 5.2, figure 2
    judged: The paper names no FPR that can be used; 0.1% or 1% is enough.
    comparisons:
      - {metric: tpr_at_fpr_0.001, high: [R, D], low: [S, P], factor: 10, option: 0.1%}
      - {metric: tpr_at_fpr_0.01, high: [R, D], low: [S, P], factor: 10, option: 1%}
  - id: r_leads_at_lowest_fpr
    title: At the smallest FPRs, R is ahead of D
    where: "5.2"
    judged: Judged at FPR 0.1%.
    comparisons:
      - {metric: tpr_at_fpr_0.001, high: [R], low: [D]}
  - id: d_leads_at_high_tpr
    title: Above TPR 0.7, D has the lowest FPR
    where: "5.2"
    judged: Judged at TPR 0.7, 0.8 and 0.9. The paper finds about half the FPR of the rest.
    comparisons:
      - {metric: fpr_at_tpr_0.7, high: [S, P, R], low: [D]}
      - {metric: fpr_at_tpr_0.8, high: [S, P, R], low: [D]}
      - {metric: fpr_at_tpr_0.9, high: [S, P, R], low: [D]}
  - id: fpr_is_controlled
    title: A threshold set for alpha gives an FPR of about alpha
    where: "4"
    judged: >-
      Judged at alpha 0.05. Only an FPR above alpha by more than the margin contradicts it;
      one as far below is called conservative.
    parts:
      S: S keeps its promised FPR
      P: P keeps its promised FPR
      R: R keeps its promised FPR
      D: D keeps its promised FPR
    comparisons:
      - {metric: fpr_at_alpha_0.05, low: [S, P, R, D], promised: 0.05}
  - id: more_data_less_risk
    title: AUC falls as the training set grows
    where: C.2
    comparisons:
      - {metric: auc, high: [S, P, R, D], low_at: larger}
  - id: more_models_help
    title: R and D gain with more models, then level off; S and P barely move
    where: C.5
    judged: >-
      The largest count is compared with the smallest, and within the margin with the second
      largest. P uses no models. The paper's counts run from 10 to 200.
    parts:
      R: R gains with more models, then levels off
      D: D gains with more models, then levels off
      S: S barely moves with more models
    comparisons:
      - {metric: auc, high: [R, D], high_at: most_models, low_at: fewest_models}
      - {metric: auc, high: [R, D], high_at: fewer_models, low_at: most_models, bound: -margin}
      - {metric: auc, high: [R, D], high_at: most_models, low_at: fewer_models, bound: -margin}
      - {metric: auc, high: [S], high_at: fewest_models, low_at: most_models, bound: -margin}
      - {metric: auc, high: [S], high_at: most_models, low_at: fewest_models, bound: -margin}
  - id: s_agrees_with_p
    title: S and P agree on most records
    where: "5.3"
    judged: Judged on training records, at alpha 0.05 and 0.3.
    comparisons:
      - {metric: agreement_0.05, high: [S-P], bound: 0.5}
      - {metric: agreement_0.3, high: [S-P], bound: 0.5}
  - id: d_is_closest_to_l
    title: At alpha 0.3, D agrees with L more than the others do
    where: "5.3"
    comparisons:
      - {metric: agreement_0.3, high: [D-L], low: [S-L, P-L, R-L]}
  - id: r_finds_the_vulnerable
    title: Records that only R finds are the most vulnerable
    where: "5.4"
    comparisons:
      - {metric: vulnerability, high: [only_r], low: [all_right, random, only_s_and_p]}
  - id: beats_lira
    title: R and D have a higher AUC than three LiRA variants
    where: C.4
    judged: The paper's evidence is from CIFAR10 IV alone.
    parts:
      R: R has a higher AUC than three LiRA variants
      D: D has a higher AUC than three LiRA variants
    comparisons:
      - {metric: auc, high: [R, D], low: [lira_online_fixed, lira_offline_fixed, global]}
  - id: clipping_keeps_order
    title: Clipping lowers every attack and keeps their order
    where: D
    judged: >-
      Both sides use the same number of models. The order is kept if no attack falls behind,
      by more than the margin, one that it led without clipping.
    comparisons:
      - {metric: auc, high: [S, P, R, D], high_at: unclipped}
      - {metric: auc, high: [D], low: [S, P, R], ordered_as: unclipped, bound: -margin}
      - {metric: auc, high: [R], low: [S, P], ordered_as: unclipped, bound: -margin}
      - {metric: auc, high: [P], low: [S], ordered_as: unclipped, bound: -margin}
