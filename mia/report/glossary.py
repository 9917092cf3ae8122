"""The report's explanations of its terms and of the discrepancies, in the words of the field."""

from mia.report.formatting import CONSERVATIVE, format_count
from mia.study.discrepancies import Discrepancy

ATTACKS_INTRODUCTION = (
    "An attack calls a record a member if its loss is below a threshold, which is set for a "
    "nominal FPR, alpha, from non-member losses: on shadow models (S), on population records (P), "
    "on reference models (R), on models distilled from the target (D) or on leave-one-out models "
    "(L). A smoothing turns those losses into the threshold: an interpolated percentile (linear), "
    "a Gaussian fit (logit), or the min or mean of the two."
)
D_ALPHA_CAVEAT = "The paper defines D’s alpha on distilled models, not on real non-members."
# By outcome, in the order in which a finding lists them.
OUTCOME_VERBS = {
    "contradicted": "fails",
    CONSERVATIVE: "is conservative",
    "supported": "holds",
    "undecided": "is undecided",
}
# By effect, where the stored name is not the displayed one.
EFFECT_TITLES = {"unsettles": "to or from undecided"}

# The catalog's titles are stored with the results, and presume knowledge of the authors' code.
_DISCREPANCY_MEANINGS = {
    "loss": "the loss that R and D use, from the true label’s probability p",
    "combine": "how the min smoothing merges the linear and the logit threshold",
    "reference_split": "the data on which reference and distilled models are trained",
    "n_models": "the number of shadow, reference or distilled models per attack",
    "train_size": "the number of training records per model",
    "linear_ends": "how the linear smoothing treats a loss outside the observed range",
    "tail": "whether the far tail of the Gaussian fit is exact or rounds to 0",
    "lira_fit": "whether LiRA is fitted as in its paper or as in the code, with medians",
    "lira_offline": "whether offline LiRA is a one-sided or a two-sided test",
    "p_threshold": "whether P has one threshold or one per class",
    "s_rule": "whether S uses a percentile per label or a logistic regression",
}
_VALUE_MEANINGS = {
    ("loss", "cross_entropy"): "cross-entropy, −log p",
    ("loss", "exp_neg_p"): "exp(−p)",
    ("combine", "min_threshold"): "the smaller threshold",
    ("combine", "max_alpha"): "the larger alpha, an equivalent rule",
    ("combine", "max_threshold"): "the larger threshold, a misreading of the code",
    ("reference_split", "disjoint"): "population data, never an attacked record",
    (
        "reference_split",
        "keep_mask_out",
    ): "halves of the attacked records, using only models that never saw the record",
    ("reference_split", "keep_mask_pooled"): (
        "halves of the attacked records, using even models trained on the record"
    ),
    ("reference_split", "whole_data"): "samples of the whole data set, using all models",
}


def describe_discrepancy(entry: Discrepancy) -> str:
    """Return a noun phrase for what the discrepancy `entry` changes."""
    return _DISCREPANCY_MEANINGS.get(entry.id, entry.title[:1].lower() + entry.title[1:])


def describe_value(entry: Discrepancy, value: str) -> str:
    """Return the meaning of `value` of the discrepancy `entry`; a count is its own meaning."""
    if value.isdigit():
        return format_count(int(value))
    return _VALUE_MEANINGS.get((entry.id, value), entry.values[value])
