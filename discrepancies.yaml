# Where the paper, its code and the paper itself disagree. Whether an entry matters is measured,
# never written here. docs/architecture.md describes the fields and how to add an entry.
# An attack that is not listed follows the training entries of the attacks with its bank kind.
format: 1
repository: https://github.com/privacytrustlab/ml_privacy_meter
commit: 295e7e37e889e12df4083b812f71ed2e2ddd8b4a
# Cited files are in this directory, unless their path starts with "/".
folder: research/2022_enhanced_mia

discrepancies:
  - id: loss
    title: The loss that R and D threshold
    kind: paper_against_code
    role: toggle
    stage: scoring
    attacks: [R, D]
    paper: The text gives no formula, but treats exp(-loss) as a probability, which makes it the cross-entropy.
    where: B.3
    code: The loss is exp(-p), which lies between 0.37 and 1. The logit step is then applied to that.
    lines: ["score_losses.py:53", "plot_attack_via_reference_or_distill.py:86-97"]
    values:
      cross_entropy: -log p, with p the true label's probability
      exp_neg_p: exp(-p)
    readings: {paper: cross_entropy, code: exp_neg_p}
    question: Were the tables computed with the cross-entropy or with exp(-p)?

  - id: combine
    title: How the min smoothing joins its two parts
    kind: paper_against_code
    role: toggle
    stage: scoring
    attacks: [S, P, R, D, L]
    paper: Take the smaller of the linear and the logit threshold.
    where: B.3
    code: It takes the larger of the two alphas, which is the same rule seen from the other side.
    lines: ["plot_attack_via_reference_or_distill.py:167"]
    values:
      min_threshold: the smaller threshold
      max_alpha: the larger alpha
      max_threshold: the larger threshold, which a reader gets who takes the code's "max" to be about thresholds
    readings: {paper: min_threshold, code: max_alpha}

  - id: reference_split
    title: What reference and distilled models train on
    kind: paper_against_code
    role: toggle
    stage: training
    attacks: [R, D]
    paper: They train on population samples, so a record's out losses come from models that never saw it.
    where: 4.3, 4.4, B.2
    code: Each trains on a random half of the audited records, and all count for every record, trained on it or not.
    lines:
      - "train.py:223"
      - "distill_softlabel.py:236"
      - "plot_attack_via_reference_or_distill.py:176-178"
      - "preprocess_for_privacymeter.py:67-73"
    values:
      disjoint: population records, never an audited one
      keep_mask_out: half of the audited records; only models without the record count
      keep_mask_pooled: half of the audited records; all models count
      whole_data: samples of the whole data set, which appendix B.2 also allows; all models count
    single_values: [whole_data]
    readings: {paper: disjoint, code: keep_mask_pooled}
    question: Did the published R and D count models that had trained on the record under test?

  - id: n_models
    title: The number of auxiliary models
    kind: another_setup
    role: toggle
    stage: training
    attacks: [S, R, D, lira_online, lira_online_fixed, lira_offline, lira_offline_fixed, rmia]
    paper: 999 for Purchase100 I to III and 399 for CIFAR10 I and II. For CIFAR10 IV, 15 in the appendix and 29 in the captions.
    where: B.2
    code: The README says 29; the reference and distillation scripts each start 15.
    lines: ["README.md:77"]
    values:
      "999": the paper's count for Purchase100
      "29": the code's README
      "15": the code's scripts
    readings: {paper: "999", code: "29"}
    question: Did the comparison with LiRA use 15 or 29 models, and how many served CIFAR100 and MNIST?

  - id: train_size
    title: The size of the training set
    kind: paper_against_itself
    role: toggle
    stage: training
    attacks: &every_attack
      [S, P, R, D, L, lira_online, lira_online_fixed, lira_offline, lira_offline_fixed, global, rmia]
    paper: Purchase100 II has 5,000 training records in table 3 and 10,000 in the appendix. Its accuracies point to 5,000.
    where: table 3, B.1
    code: The code has no Purchase100 setup.
    values:
      "5000": table 3
      "10000": appendix B.1
    readings: {paper: "5000", code: "5000"}
    question: Does Purchase100 II train on 5,000 or on 10,000 records?

  - id: linear_ends
    title: Losses beyond the observed ones
    kind: paper_silent
    role: reading
    stage: scoring
    attacks: [S, P, R, D, L]
    paper: The linear formula covers only the range of the observed losses, so the paper reading takes the code's value.
    where: B.3
    code: It first adds the losses 0 and 1000.
    lines: ["plot_attack_via_reference_or_distill.py:111-124"]
    values:
      padded: add the losses 0 and 1000
      observed_only: the printed formula taken literally; every loss below the smallest ties at alpha 0
    readings: {paper: padded, code: padded}
    question: Were the losses 0 and 1000 added in every setup?

  - id: tail
    title: The far tail of the Gaussian
    kind: paper_against_code
    role: reading
    stage: scoring
    attacks: [R, D]
    paper: The threshold is a quantile of the fitted Gaussian, however far out.
    where: B.3
    code: It computes 1 - cdf, which rounds to 0 beyond 8.3 standard deviations and ties the most exposed records.
    lines: ["plot_attack_via_reference_or_distill.py:97"]
    values:
      exact: the Gaussian tail, exactly
      rounded: 1 - cdf in double precision
    readings: {paper: exact, code: rounded}

  - id: lira_fit
    title: How the LiRA baseline is fitted
    kind: paper_against_code
    role: reading
    stage: scoring
    attacks: [lira_online, lira_online_fixed, lira_offline, lira_offline_fixed, global]
    paper: The baseline is LiRA, whose own paper uses means, all models, an IN and an OUT spread, and one view of an image.
    where: C.4
    code: >-
      It uses medians, cuts each record's samples to the smallest count over all records, stops margins
      at 103.6, takes both fixed spreads from the IN samples, and averages over the plain and mirrored image.
    lines: ["score.py", "plot_modified.py"]
    values:
      means: as LiRA's paper has it
      medians: the script's choices
    readings: {paper: means, code: medians}
    question: Was it intended that LiRA gets the logit margin while R and D get exp(-p)?

  - id: lira_offline
    title: The offline LiRA test
    kind: paper_against_code
    role: reading
    stage: scoring
    attacks: [lira_offline, lira_offline_fixed]
    paper: The baseline is LiRA, whose own paper uses a one-sided tail.
    where: C.4
    code: It uses the density, which is two-sided, so an unusually high loss also counts as membership.
    lines: ["plot_modified.py:151"]
    values:
      one_sided: the upper tail of the OUT Gaussian
      two_sided: the density of the OUT Gaussian
    readings: {paper: one_sided, code: two_sided}

  - id: lira_models
    title: How many models LiRA gets
    kind: paper_silent
    role: single
    stage: scoring
    attacks: [lira_online, lira_online_fixed, lira_offline, lira_offline_fixed]
    paper: R and D are compared with LiRA. We take the comparison to use equally many models.
    where: C.4
    code: The README trains 16 models for LiRA, one of which is the target, and gives R 29, although R's script starts 15.
    lines: ["README.md:50-60", "README.md:77"]
    values:
      same_as_r: as many models as R
      fifteen: at most 15 models, as in the README
    readings: {paper: same_as_r, code: fifteen}
    question: Did LiRA have 15 models, and R and D 29, in the published comparison?

  - id: smoothing_choice
    title: Which smoothing is reported
    kind: paper_silent
    role: single
    stage: scoring
    attacks: [S, P, R, D, L]
    paper: It reports the best of four smoothings for each setup, without naming it.
    where: B.3
    code: All four are plotted. The published 0.697 and 0.704 are logit for R and mean for D; under logit, R is ahead of D.
    lines: ["plot_attack_via_reference_or_distill.py"]
    values:
      best: each attack's smoothing with the highest mean AUC
      published: logit for R and mean for D; the best for the others
      linear: linear for every attack
      logit: logit for every attack
      min: min for every attack
      mean: mean for every attack
    readings: {paper: best, code: published}
    question: Which smoothing stands behind each cell of tables 3 to 6?

  - id: soft_labels
    title: The labels that distilled models learn
    kind: paper_silent
    role: single
    stage: training
    attacks: [D]
    paper: Distilled models are trained on the target's output.
    where: "4.4"
    code: It uses the softmax at temperature 1, which agrees with the paper. The other values show what the wording allows.
    lines: ["score_predictions.py:43-52", "distill_softlabel.py:217-242"]
    values:
      softmax: the softmax at temperature 1
      hard: the predicted label alone
      temperature_4: the softmax at temperature 4
    sets:
      hard: {distillation: {temperature: 0}}
      temperature_4: {distillation: {temperature: 4}}
    readings: {paper: softmax, code: softmax}

  - id: unlabelled_records
    title: Records without a soft label
    kind: paper_silent
    role: single
    stage: training
    attacks: [D]
    paper: Not mentioned.
    where: "4.4"
    code: Records that inference skipped get all-zero labels. By default none is skipped.
    lines: ["distill_softlabel.py:219-220", "inference.py:135"]
    values:
      none: every record has a label
      tenth: a tenth of the records has all-zero labels
    sets:
      tenth: {distillation: {unlabelled: 0.1}}
    readings: {paper: none, code: none}

  - id: distilled_sharing
    title: Whether records share distilled models
    kind: paper_against_code
    role: single
    stage: training
    attacks: [D]
    paper: >-
      It reads as if each record had its own distilled models. With disjoint training data that is
      the same in distribution as one shared set, which the paper reading therefore uses.
    where: "4.4"
    code: One set of distilled models serves all records.
    lines: ["README.md"]
    values:
      shared: one set for all records
      per_record: each record draws its own set from a bank three times as large
    sets:
      per_record: {distilled_surplus: 3}
    readings: {paper: shared, code: shared}

  - id: recipe
    title: The training recipe
    kind: another_setup
    role: single
    stage: training
    attacks: *every_attack
    paper: It names a model and an optimiser for each setup, and leaves the rest unstated.
    where: B.1
    code: >-
      Adam at a constant 0.001, batch 32 and a penalty of 0.0005. The defaults are 501 epochs of
      cnn32-3-mean with weak augmentation; the shell scripts set 100 epochs of WideResNet 28-2 with none.
    lines: ["train.py:126", "train.py:312-323", "scripts"]
    values:
      setup: the setup's own recipe
      scripts: the shell scripts' recipe; on tables, with the setup's model
      defaults: the training script's defaults; on tables, with the setup's model
    sets:
      scripts:
        recipe: &code_recipe
          optimiser: adam
          adam_eps: 1.0e-7
          adam_eps_position: inside_root
          learning_rate: 0.001
          schedule: constant
          batch_size: 32
          weight_decay: 0.0005
          epochs: 100
        image_recipe: {model: wrn28_2, augment: none}
      defaults:
        recipe: {<<: *code_recipe, epochs: 501}
        image_recipe: {model: cnn32_3_mean, augment: weak}
    readings: {paper: setup, code: scripts}
    question: What were the activation, learning rate, batch size, epochs and momentum of each setup?

  - id: adam_epsilon
    title: Where Adam adds its epsilon
    kind: paper_silent
    role: single
    stage: training
    needs: adam
    attacks: *every_attack
    paper: It names Adam, whose own paper adds epsilon to the root of the second moment.
    where: B.1
    code: Its library, Objax, adds epsilon inside the root, so its 1e-7 acts like about 3e-4.
    lines: ["train.py"]
    values:
      outside_root: as in Adam's paper and in PyTorch
      inside_root: as in Objax
    sets:
      inside_root: {recipe: {adam_eps_position: inside_root}}
    readings: {paper: outside_root, code: inside_root}

  - id: inference_mode
    title: Batch norm when models are scored
    kind: paper_silent
    role: single
    stage: training
    needs: batch_norm
    attacks: *every_attack
    paper: Not mentioned.
    where: B.1
    code: It scores in training mode, 5,000 records a batch, so batch norm uses the batch's statistics.
    lines: ["inference.py:72", "inference.py:78"]
    values:
      eval: the running statistics
      batch_statistics: the statistics of each batch of 5,000
    sets:
      batch_statistics: {recipe: {inference: batch_statistics}}
    readings: {paper: eval, code: batch_statistics}

  - id: clipping
    title: What gradient clipping clips
    kind: paper_silent
    role: single
    stage: training
    needs: clipping
    attacks: *every_attack
    paper: >-
      Gradients are clipped at L2 norm 2. It does not say whether per example or per batch. Both readings
      follow the recipe's clip_per; ours clips per batch, which comes closer to the paper's accuracies.
    where: B.1, D
    code: The code has no clipped setup.
    values:
      per_example: each example's gradient
      per_batch: the batch's mean gradient
    sets:
      per_example: {recipe: {clip_per: example}}
      per_batch: {recipe: {clip_per: batch}}
    readings: {paper: per_batch, code: per_batch}
    question: Does Purchase100 IV clip each example's gradient or the batch's?

  - id: p_threshold
    title: Attack P's thresholds
    kind: another_version
    role: single
    stage: scoring
    attacks: [P]
    paper: One threshold per target model.
    where: "4.2"
    code: The 2021 code sets one threshold per class.
    lines: ["/archive/ml_privacy_meter/attack/population_meminf.py:115-133"]
    values:
      per_model: one threshold
      per_class: one threshold per class
    readings: {paper: per_model, code: per_class}
    question: Did the published Attack P use one threshold or one per class?

  - id: s_rule
    title: Attack S's rule
    kind: another_version
    role: single
    stage: scoring
    attacks: [S]
    paper: A percentile of the shadow losses, per label.
    where: "4.1"
    code: The library's shadow attack, which its maintainers name as Attack S, fits one logistic regression on the loss.
    lines: ["/privacy_meter/metric.py:451-470"]
    values:
      per_label: a percentile per label
      logistic: the order that a logistic regression on the loss gives, with one threshold for all labels
    readings: {paper: per_label, code: logistic}
    question: Did the published Attack S use percentiles per label or the library's logistic regression?

# Observations about the code that affect no conclusion, and so have no toggle.
remarks:
  - text: The distillation script imports a module, customvgg, that is not in the repository, so it cannot start as released.
    lines: ["distill_softlabel.py:39"]
  - text: Reference runs are seeded from the clock.
  - text: One target model is evaluated.
  - text: TPR at 0.1% is read at the last ROC point strictly below 0.001. This project reads it at or below.
    lines: ["plot_attack_via_reference_or_distill.py:182"]
