"""The stored results of a study or an audit: all that a report may read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from mia.errors import InputError
from mia.statistics.metric_specs import CORE_METRICS
from mia.study.attack_specs import get_attack_spec
from mia.study.discrepancies import DiscrepancyCatalog
from mia.study.paper import Paper
from mia.study.recipe import Recipe
from mia.study.settings import EquivalenceMargins
from mia.study.validation import Settings, format_unknown_name

FORMAT = 2


class Column(NamedTuple):
    dtype: type | Literal["Int64"]
    # Whether a row may omit the column, which leaves its cell empty (False for a bool).
    is_optional: bool = False
    # The earliest result format that stores the column.
    first_format: int = 1


_TEXT, _FLOAT, _COUNT, _BOOL = Column(str), Column(float), Column("Int64"), Column(bool)
# In a table that has it, this key expands to one column per discrepancy id, which is empty if the
# discrepancy does not apply to the row.
DISCREPANCY_COLUMNS = "*"
# This key expands to one column per name in `ResultMetadata.metrics`. A metric at an alpha is empty
# for an attack without a threshold.
METRIC_COLUMNS = "**"


def _define_texts(*names: str) -> dict[str, Column]:
    return dict.fromkeys(names, _TEXT)


def _make_optional(**columns: Column) -> dict[str, Column]:
    return {name: column._replace(is_optional=True) for name, column in columns.items()}


_DISCREPANCIES = _make_optional(**{DISCREPANCY_COLUMNS: _TEXT})
_INTERVAL = {"low": _FLOAT, "high": _FLOAT}
_ESTIMATE = {"estimate": _FLOAT, **_INTERVAL}
_DELTA = {"delta": _FLOAT, **_INTERVAL}
_PAPER_VALUE = {"paper_value": _FLOAT, "paper_confirmed": _BOOL}
_SAMPLE_SIZES = {"models": _COUNT, "members": _COUNT, "non_members": _COUNT}
_METRICS = {METRIC_COLUMNS: _FLOAT}

# The columns of each table, in order, after `setup`. Intervals are nominally 95%, and a number that
# cannot be estimated is empty. A table without `smoothing` uses the best one.
TABLES: dict[str, dict[str, Column]] = {
    # One row per target, attack, smoothing and combination. `models` is the count actually used.
    "metrics": {
        "target": _COUNT,
        **_define_texts("attack", "smoothing", "reading"),
        **_DISCREPANCIES,
        **_METRICS,
        **_SAMPLE_SIZES,
    },
    # The deciding contrast of each claim. A claim tested for one attack alone is `id:attack`.
    # `detectable` is the minimum detectable effect, at 80% power.
    "claims": {
        **_define_texts("claim", "reading", "smoothing"),
        **_make_optional(**_ESTIMATE),
        "verdict": _TEXT,
        **_make_optional(contrast=_TEXT, bound=_FLOAT, detectable=_FLOAT, targets=_COUNT),
        **_make_optional(**_PAPER_VALUE),
        "reason": _TEXT,
    },
    # `value` is empty for a discrepancy with no other value here. `smoothing_matters` marks a
    # `best` row whose effect is decided otherwise under some fixed smoothing. Opposite verdicts
    # have the effect `reverses` if the change is significant, and `inconclusive` if not.
    "effects": {
        **_define_texts("claim", "reading", "smoothing", "discrepancy", "value"),
        **_make_optional(**_DELTA),
        "effect": _TEXT,
        **_make_optional(contrast=_TEXT, margin=_FLOAT, verdict_before=_TEXT, verdict_after=_TEXT),
        **_make_optional(smoothing_matters=_BOOL, reason=_TEXT),
    },
    # The AUCs of S, P, R and D with one discrepancy set to `value` and all others as in `reading`,
    # the reading's own value included. `delta` is the paired change from the reading, with the
    # interval of `shifts`. `attack_order` is that claim's verdict under the same values.
    "auc_diff": {
        **_define_texts("reading", "discrepancy", "value", "attack", "smoothing"),
        "auc": _FLOAT,
        **_INTERVAL,
        **_make_optional(delta=_FLOAT, delta_low=_FLOAT, delta_high=_FLOAT),
        "reported_auc": _FLOAT,
        "attack_order": _TEXT,
    },
    # One row per group of `auc_diff`. `order` lists the attacks by rising AUC, joined by `<` where
    # the paired 95% interval excludes 0, by `≈` where not, and by `,` where none is stored.
    "attack_orders": {
        **_define_texts("reading", "discrepancy", "value", "order"),
        "distilled_targets": _COUNT,
    },
    # Every contrast of every claim. `reading` may also be `same_signal`: R, D and LiRA all use the
    # margin and the same keep-mask models.
    "contrasts": {
        **_define_texts("claim", "reading", "contrast"),
        **_ESTIMATE,
        "bound": _FLOAT,
        "verdict": _TEXT,
        "targets": _COUNT,
        **_PAPER_VALUE,
    },
    # Means over targets, for each smoothing, under `paper`, `code` and `same_signal`. `metric` is
    # a metric of `metrics`. `remark` says where its FPR or alpha is `not resolvable` with these
    # non-members, where a `tie` spans its FPR, and where an FPR is `conservative`.
    "summary": {
        **_define_texts("reading", "attack", "smoothing"),
        "best": _BOOL,
        "metric": _TEXT,
        **_ESTIMATE,
        "targets": _COUNT,
        **_SAMPLE_SIZES,
        "remark": _TEXT,
    },
    # The mean over targets of the TPR at each `fpr`, for the groups of `summary`. `fpr` ascends
    # from one non-member to 1, with ten values a decade and those of `ResultMetadata.metrics`.
    "roc": {
        **_define_texts("reading", "attack", "smoothing"),
        "best": _BOOL,
        "fpr": _FLOAT,
        "tpr": _FLOAT,
    },
    # Each user-defined attack less each `baseline` (R, D and the LiRA variants), under the readings
    # of `summary`. Both estimates use the targets and records that the two attacks share. Each
    # interval holds on its own. `remark` may be `not resolvable`.
    "comparisons": {
        **_define_texts("reading", "attack", "baseline", "metric"),
        **_DELTA,
        "estimate": _FLOAT,
        "baseline_estimate": _FLOAT,
        "targets": _COUNT,
        "remark": _TEXT,
    },
    # The change that each flip causes in each attack that it affects. `before` and `after` use
    # the targets and records that both sides have.
    "shifts": {
        **_define_texts("reading", "attack", "metric", "discrepancy", "value"),
        "before": _FLOAT,
        "after": _FLOAT,
        **_DELTA,
        "effect": _TEXT,
    },
    # Each attack in each combination of `SetupMetadata.axes`. `roc` holds the mean TPR at each of
    # `ResultMetadata.roc_fprs`, and `realised` the mean FPR at each of its `alphas`, separated by
    # spaces. `low` and `high` bound the AUC.
    "grid_attacks": {
        "attack": _TEXT,
        **_DISCREPANCIES,
        "smoothing": _TEXT,
        "auc": _FLOAT,
        **_INTERVAL,
        **_METRICS,
        "targets": _COUNT,
        **_define_texts("roc", "realised"),
    },
    # Each claim in each combination. Claims that need further models are not in it.
    "grid_claims": {
        "claim": _TEXT,
        **_DISCREPANCIES,
        **_make_optional(**_ESTIMATE),
        "verdict": _TEXT,
        **_make_optional(contrast=_TEXT, bound=_FLOAT),
    },
    # Shapley values: the code reading less the paper reading, split over the toggles on which they
    # differ. `subject` is a claim (its deciding contrast under the paper reading) or an attack.
    "attribution": {
        **_define_texts("subject", "contrast", "discrepancy"),
        "share": _FLOAT,
        "gap": _FLOAT,
    },
    # The change from setting both toggles to the code's value, less the two separate changes.
    "interactions": {**_define_texts("subject", "contrast", "first", "second"), **_DELTA},
    # The AUC's change from `disjoint` to `keep_mask_pooled`, by `step`: `halving` the count,
    # `sharing` the target's data, and training on the `record` itself.
    "split_steps": {**_define_texts("reading", "attack", "step"), **_DELTA},
    # The fewest flips that give the opposite verdict (any verdict, from `undecided`), as
    # `id=value` separated by spaces: a row per such set, or one with size 0 if there is none.
    # `effect` is `reverses` (`unsettles`, from `undecided`) for the smallest sets whose change is
    # significant. If no set's is, the rows are the smallest sets, with `inconclusive`. Format 1
    # stores no change for several flips, which makes them `not_tested`.
    # `searched` is `grid` (all combinations and single flips) or `single` (single flips alone).
    "overturn": {
        **_define_texts("claim", "reading", "verdict"),
        "size": _COUNT,
        **_define_texts("flips", "becomes", "searched"),
        "effect": Column(str, first_format=2),
    },
    # FPR at alpha 0.05 in the games `general`, `fixed_model`, `fixed_record` and
    # `fixed_record_and_data`. `worst_tenth` is the FPR on the tenth of fixed units (models or
    # records) most often flagged in other trials. `ideal` is a perfect attack's FPR at this count.
    "games": {
        **_define_texts("reading", "attack", "game"),
        "own_game": _BOOL,
        "fpr": _FLOAT,
        **_make_optional(worst_tenth=_FLOAT),
        "trials": _COUNT,
        "ideal": _FLOAT,
    },
    "model_counts": {
        **_define_texts("reading", "attack"),
        "models": _COUNT,
        **_ESTIMATE,
        "targets": _COUNT,
    },
    # On training records. `basis` is `nominal` alpha or `equal_fpr`; `second` may be `truth`.
    "agreement": {
        **_define_texts("reading", "first", "second", "basis"),
        "alpha": _FLOAT,
        "agreement": _FLOAT,
        "kappa": _FLOAT,
        "records": _COUNT,
        **_PAPER_VALUE,
    },
    # Groups `only_r`, `all_right`, `random` and `only_s_and_p`: their size among all members, how
    # many of them have leave-out models, and Attack L's AUC on those.
    "vulnerable": {
        **_define_texts("reading", "group"),
        "records": _COUNT,
        **_make_optional(measured=_COUNT, **_ESTIMATE),
        **_PAPER_VALUE,
    },
    # Banks of one kind together. `variant` names the flip that needs them, if any. For distilled
    # models, `train_accuracy` is the agreement with the teacher.
    "accuracies": {
        **_define_texts("bank", "variant"),
        "train_size": _COUNT,
        "models": _COUNT,
        "train_accuracy": _FLOAT,
        "test_accuracy": _FLOAT,
        "failed": _COUNT,
    },
}


class Note(Settings):
    """A limit that the reader must see, as a whole sentence.

    It applies to `setup`, or to every setup if that is None. `mia.results.severity` defines what
    the kinds `invalid` and `warning` do.
    """

    kind: Literal["invalid", "warning", "data", "cut", "reading", "left_out", "method"]
    text: str
    setup: str | None = None


class DatasetMetadata(Settings):
    title: str
    stand_in: bool = False
    credit: str = ""
    records: int
    digest: str


class SetupMetadata(Settings):
    name: str
    # A key of `Paper.setups`.
    paper: str | None
    # None in an audit.
    recipe: Recipe | None
    # The recipe's fields that the paper states with this value. The others are this project's.
    from_paper: tuple[str, ...]
    targets: int
    distilled_targets: int
    attacks: tuple[str, ...]
    missing_attacks: dict[str, str]
    readings: dict[str, dict[str, str]]
    # The values run in full combination, and all values run.
    axes: dict[str, tuple[str, ...]]
    values: dict[str, tuple[str, ...]]


class ResultMetadata(Settings):
    """The content of `results.json`. It holds no commit, hardware, time or path."""

    format: int = FORMAT
    kind: Literal["study", "audit"]
    name: str
    title: str
    seed: int | None = None
    precision: str | None = None
    margins: EquivalenceMargins
    data: DatasetMetadata
    setups: tuple[SetupMetadata, ...]
    notes: tuple[Note, ...]
    roc_fprs: tuple[float, ...]
    alphas: tuple[float, ...]
    # The metrics of the tables `metrics`, `summary` and `grid_attacks`.
    metrics: tuple[str, ...] = CORE_METRICS
    # As they were when the results were computed.
    discrepancies: DiscrepancyCatalog
    paper: Paper


@dataclass(frozen=True)
class Results:
    """Text columns hold strings, with "" for empty; toggle values are strings too."""

    facts: ResultMetadata
    tables: dict[str, pd.DataFrame]
    # Per setup: `<index>/record` and, with labels, `<index>/label` as (records,), and
    # `<index>/member` and `<index>/<attack>/<reading>` as (targets, records).
    scores: dict[str, np.ndarray] | None = None
    # The tables as they are on disk, if `tables` was migrated from an earlier format.
    stored_tables: dict[str, pd.DataFrame] | None = None

    def records(self, target: int = 0, setup: str | None = None) -> pd.DataFrame:
        """Return each record's scores for the model `target` of `setup` (default: the first).

        The columns are `record`, `label` (if the labels are known), `member`, and one
        `<attack>_<reading>` per score. A lower score means more exposed.
        For S, P, R, D and L it is the smallest alpha at which the record is flagged, with the
        best smoothing. It is empty where an attack cannot score the record.
        """
        if not self.scores:
            raise InputError(
                "the result directory has no scores.npz. Run its study again to write one."
            )
        names = [metadata.name for metadata in self.facts.setups]
        if setup is not None and setup not in names:
            raise InputError(format_unknown_name("setup", setup, names))
        index = names.index(setup) if setup else 0
        if not 0 <= target < (target_count := self.facts.setups[index].targets):
            raise InputError(
                f"there is no target {target}: `target` must be 0 to {target_count - 1}."
            )
        columns = {}
        for key, array in self.scores.items():
            setup_index, name, *reading = key.split("/")
            if setup_index == str(index):
                values = array if array.ndim == 1 else array[target]
                columns["_".join([name, *reading])] = (
                    expit(values) if get_attack_spec(name).has_threshold else values
                )
        return pd.DataFrame(columns)
