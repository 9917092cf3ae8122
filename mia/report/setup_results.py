"""The stored results of one setup, with the queries that the sections share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from math import nan
from operator import itemgetter

from mia.data.splits import split_records
from mia.report.document import Cell, Figure, Table, Text, to_plain_text
from mia.report.formatting import (
    MISSING,
    Row,
    format_count,
    format_footnotes,
    group_pairs,
    group_rows,
    join_distinct,
)
from mia.report.fpr_contrasts import convert_fpr_contrast, describe_fpr
from mia.results.schema import ResultMetadata, Results, SetupMetadata
from mia.results.severity import is_voided
from mia.study.attack_specs import ATTACK_SPECS, PAPER_ATTACKS
from mia.study.discrepancies import READINGS, Discrepancy
from mia.study.paper import Claim, PaperSetup

# In descending order of strength.
EFFECTS = ("reverses", "unsettles", "shifts", "inconclusive", "negligible", "identical")
UNMEASURED_EFFECTS = ("not_tested", "not_applicable")
# The report warns if a reference model trains on more than this fraction of the population.
MAX_SAMPLING_FRACTION = 0.1
FPR_CLAIM, LIRA_CLAIM = "fpr_is_controlled", "beats_lira"


@dataclass(frozen=True, eq=False)
class SetupResults:
    """The rows of `results` that belong to the setup `metadata`; `label` is its display name."""

    results: Results
    metadata: SetupMetadata
    label: str
    # The prefix of this setup's files and anchors.
    prefix: str = ""
    # The relative URL of this setup's report, on a page that covers several reports.
    link: str = ""
    _indices: dict[tuple[str, ...], dict] = field(default_factory=dict, init=False, repr=False)
    _tables: dict[str, list[Row]] = field(default_factory=dict, init=False, repr=False)

    @property
    def facts(self) -> ResultMetadata:
        return self.results.facts

    @property
    def is_voided(self) -> bool:
        return is_voided(self.facts.notes, self.metadata.name)

    def select_rows(self, table: str, **filters: object) -> list[Row]:
        """Return this setup's rows of `table` whose columns have the values in `filters`.

        In each row, `setup` is this object and a missing integer is NaN. A contrast that bounds an
        FPR is converted as in `convert_fpr_contrast`.
        """
        if table not in self._tables:
            self._tables[table] = self._read_rows(table)
        if not filters:
            return self._tables[table]
        if (table, *filters) not in self._indices:
            self._indices[table, *filters] = group_rows(self._tables[table], *filters)
        return self._indices[table, *filters].get(itemgetter(*filters)(filters), [])

    def _read_rows(self, table: str) -> list[Row]:
        frame = self.results.tables[table]
        frame = frame[frame["setup"] == self.metadata.name]
        # Several times as fast as `DataFrame.to_dict`.
        columns = [(c.astype(float) if c.hasnans else c).tolist() for _, c in frame.items()]
        names, rate_margin = list(frame), self.facts.margins.rate
        return [
            convert_fpr_contrast(dict(zip(names, values, strict=True), setup=self), rate_margin)
            for values in zip(*columns, strict=True)
        ]

    def find_row(self, table: str, **filters: object) -> Row | None:
        """Return the first row of `table` that matches `filters`, or None."""
        return next(iter(self.select_rows(table, **filters)), None)

    def find_verdict(self, claim: str, reading: str, smoothing: str = "best") -> Row | None:
        """Return the `claims` row of `claim` under `reading` and `smoothing`, if it was tested."""
        row = self.find_row("claims", claim=claim, reading=reading, smoothing=smoothing)
        return row if row and row["verdict"] != "not_tested" else None

    def list_verdict_rows(self, claim: str) -> list[Row]:
        """Return the row of `claim` under each reading that tests it, the paper reading first."""
        return [row for reading in READINGS if (row := self.find_verdict(claim, reading))]

    def get_verdicts(self, claim: str) -> set[str]:
        """Return the distinct verdicts of `claim` under the readings that test it."""
        return {row["verdict"] for row in self.list_verdict_rows(claim)}

    def find_mean(self, reading: str, attack: str, metric: str = "auc") -> Row | None:
        """Return the `summary` row of `attack` and `metric` under `reading`, best smoothing."""
        return self.find_row("summary", reading=reading, attack=attack, metric=metric, best=True)

    def find_grid_row(self, table: str, values: Mapping[str, str], **filters: object) -> Row | None:
        """Return the row of the grid `table` that matches the toggle `values` and `filters`.

        `filters` names one attack or claim. Its rows leave irrelevant toggles empty.
        """
        first = self.find_row(table, **filters) or {}
        toggles = {name: values[name] for name in self.metadata.axes if first.get(name)}
        return self.find_row(table, **filters, **toggles)

    def format_scale(self, reading: str, column: str) -> str:
        """Return the count of `models` or `targets` under `reading`, with D's if that differs."""
        rows = {attack: self.find_mean(reading, attack) for attack in "RSD"}
        return format_attack_counts({attack: row[column] for attack, row in rows.items() if row})

    @property
    def extra_count(self) -> str:
        """The value of `n_models` that is outside the grid: a study's `reference_models`, or ""."""
        values, grid_values = self.metadata.values["n_models"], self.metadata.axes["n_models"]
        return next((value for value in values if value not in grid_values), "")

    @cached_property
    def model_counts(self) -> dict[tuple[str, str], int]:
        """The number of models that were used, by (attack, value of `n_models`)."""
        metrics = self.results.tables["metrics"]
        metrics = metrics[metrics["setup"] == self.metadata.name]
        return metrics.groupby(["attack", "n_models"])["models"].max().to_dict()

    def matches_reading(self, row: Row, reading: str) -> bool:
        """Return whether the toggle values in the grid row `row` are those of `reading`."""
        values = self.metadata.readings[reading]
        return all(row[name] in ("", values[name]) for name in self.metadata.axes)

    @cached_property
    def claim_titles(self) -> dict[str, str]:
        """The title of each claim by id, followed by those of its parts, such as `claim:R`."""
        titles = {}
        for claim in self.facts.paper.claims:
            titles[claim.id] = claim.title
            titles |= {f"{claim.id}:{attack}": title for attack, title in claim.parts.items()}
        # The stored titles speak of a promise, which the paper does not make for D's measured FPR.
        return titles | {
            claim: f"{describe_fpr(claim.partition(':')[2])} stays near or below alpha"
            for claim in titles
            if claim.startswith(f"{FPR_CLAIM}:")
        }

    def get_claim(self, name: str) -> Claim:
        """Return the paper's claim with the id `name`, or the parent if `name` is a part."""
        return next(c for c in self.facts.paper.claims if c.id == get_parent_claim_id(name))

    @cached_property
    def tested_claims(self) -> list[str]:
        return list(filter(self.list_verdict_rows, self.claim_titles))

    @cached_property
    def discrepancies(self) -> dict[str, Discrepancy]:
        return self.facts.discrepancies.by_id

    @cached_property
    def flips(self) -> list[Row]:
        """The `effects` rows that were measured on tested claims, under the best smoothing."""
        return [
            row
            for claim in self.tested_claims
            for row in self.select_rows("effects", claim=claim, smoothing="best")
            if row["effect"] in EFFECTS
        ]

    @cached_property
    def paper_attacks(self) -> list[str]:
        """The paper's attacks that this setup ran."""
        return [attack for attack in PAPER_ATTACKS if attack in self.metadata.attacks]

    @cached_property
    def custom_attacks(self) -> list[str]:
        """The user's own attacks in this setup."""
        return [attack for attack in self.metadata.attacks if attack not in ATTACK_SPECS]

    @property
    def paper_setup(self) -> PaperSetup | None:
        return self.facts.paper.setups.get(self.metadata.paper or "")

    def list_notes(self, *kinds: str) -> list[str]:
        """Return the texts of this setup's notes of one of `kinds`.

        The kind `cut` includes `population_warning` and `model_count_warning`.
        """
        notes = (note for note in self.facts.notes if note.setup in (None, self.metadata.name))
        warnings = (self.model_count_warning, self.population_warning) if "cut" in kinds else ()
        return [*(note.text for note in notes if note.kind in kinds), *filter(None, warnings)]

    @property
    def model_count_warning(self) -> str:
        """A warning if R and D have different numbers of models under the paper reading."""
        r_row, d_row = (self.find_mean("paper", attack) for attack in "RD")
        if not (r_row and d_row) or r_row["models"] == d_row["models"]:
            return ""
        return (
            f"Under the paper reading R has {format_count(r_row['models'], 'model')} and D has "
            f"{format_count(d_row['models'])}, so they are not compared at equal counts."
        )

    @cached_property
    def population_warning(self) -> str:
        """A warning if the sampling fraction exceeds `MAX_SAMPLING_FRACTION`, else ""."""
        values = self.metadata.readings["paper"]
        if values["reference_split"] != "disjoint":
            return ""
        size = int(values["train_size"])
        population = len(split_records(self.facts.data.records, size, seed=0).population)
        if size <= MAX_SAMPLING_FRACTION * population:
            return ""
        return (
            f"The population is small: under the paper reading, each reference model trains on "
            f"{size / population:.0%} of the same {population:,} records. That makes them too "
            "much alike, which tends to lower R’s AUC and to raise its FPR."
        )

    @property
    def source_label(self) -> str:
        """The data set's label, and the setup's if there are several. It ends every caption."""
        return format_data_label([self]) + (f" Setup: {self.label}." if self.prefix else "")

    def build_table(
        self,
        name: str,
        caption: str,
        header: Sequence[Text],
        align: str,
        rows: Sequence[Sequence[Cell]],
    ) -> Table | None:
        """Call `build_labelled_table` with `prefix` before `name`, and this setup's source."""
        return build_labelled_table(
            self.prefix + name, caption, self.source_label, header, align, rows
        )

    def build_figure(self, name: str, caption: str, plot: Callable[..., str]) -> Figure:
        """Return a figure with `prefix` before `name`, and this setup's source after `caption`.

        `plot` takes that source as the keyword argument `source`, and returns the SVG.
        """
        source = self.source_label
        return Figure(self.prefix + name, f"{caption} {source}", partial(plot, source=source))


def format_attack_counts(counts: Mapping[str, float]) -> str:
    """Return the first of `counts`, which are by attack, followed by D's if that differs."""
    count = next(iter(counts.values()), nan)
    is_unequal = "D" in counts and counts["D"] != count
    return format_count(count) + (f" ({format_count(counts['D'])} for D)" if is_unequal else "")


def build_labelled_table(
    name: str,
    caption: str,
    source: str,
    header: Sequence[Text],
    align: str,
    rows: Sequence[Sequence[Cell]],
) -> Table | None:
    """Return a table without its empty columns, or None if `rows` is empty.

    Tables are used standalone, so `caption` is followed by the footnotes of the marks in `rows`,
    and by `source`. `name` and `header` are as in `Table`; columns beyond `align` are centred.
    """
    if not rows:
        return None
    columns = [
        to_plain_text([[cell.text, cell.detail] for cell in cells])
        for cells in zip(*rows, strict=True)
    ]
    column_mask = [bool(column.strip(MISSING)) for column in columns]
    return Table(
        name,
        " ".join(filter(None, [caption, format_footnotes("".join(columns)), source])),
        list(compress(header, column_mask)),
        "".join(compress(align.ljust(len(header), "c"), column_mask)),
        [list(compress(row, column_mask)) for row in rows],
    )


def format_data_label(setups: Sequence[SetupResults]) -> str:
    """Return a sentence that names the real data sets of `setups`, and one for the stand-ins."""
    titles = group_pairs((setup.facts.data.stand_in, setup.facts.data.title) for setup in setups)
    return " ".join(
        f"{'Stand-in data, not the paper’s' if is_stand_in else 'Data'}: {join_distinct(group)}."
        for is_stand_in, group in titles.items()
    )


def split_by_setup(results: Results) -> list[SetupResults]:
    """Return one `SetupResults` per setup of `results`, with distinct file name prefixes."""
    setups = results.facts.setups
    slugs = [re.sub(r"[^a-z0-9]+", "-", setup.name.lower())[:40].strip("-") for setup in setups]
    if len({*slugs} - {""}) < len(slugs):
        slugs = [f"setup-{index + 1}" for index in range(len(setups))]
    return [
        SetupResults(results, metadata, metadata.name, f"{slug}-" if len(setups) > 1 else "")
        for metadata, slug in zip(setups, slugs, strict=True)
    ]


def format_setup_names(subset: Sequence[SetupResults], setups: Sequence[SetupResults]) -> str:
    """Return " in a and b" for a `subset` of `setups`, or "" if there is only one setup."""
    names = "every setup" if len(subset) == len(setups) else join_distinct(s.label for s in subset)
    return f" in {names}" if len(setups) > 1 else ""


def merge_claim_titles(setups: Sequence[SetupResults]) -> dict[str, str]:
    """Return the claim titles of all `setups`, which may be of different releases."""
    return {claim: title for setup in setups for claim, title in setup.claim_titles.items()}


def list_tested_claims(setups: Sequence[SetupResults]) -> list[str]:
    """Return the claims that any of `setups` tests, with parts in place of their parent."""
    return drop_parent_claims(c for c in merge_claim_titles(setups) if list_verdicts(setups, c))


def list_verdicts(setups: Sequence[SetupResults], claim: str) -> list[Row]:
    """Return the row of `claim` for each of `setups` and each reading that tests it."""
    return [row for setup in setups for row in setup.list_verdict_rows(claim)]


def list_flips(setups: Sequence[SetupResults], **filters: object) -> list[Row]:
    """Return the `flips` of `setups` whose columns have the values in `filters`."""
    return [row for setup in setups for row in setup.flips if filters.items() <= row.items()]


def get_parent_claim_id(claim: str) -> str:
    """Return the id `claim` without its `:attack` suffix."""
    return claim.partition(":")[0]


def drop_parent_claims(claims: Iterable[str]) -> list[str]:
    """Return the distinct `claims`, without any whose part is also listed, so none counts twice."""
    distinct = dict.fromkeys(claims)
    parent_ids = {get_parent_claim_id(claim) for claim in distinct if ":" in claim}
    return [claim for claim in distinct if claim not in parent_ids]


def is_against_paper(row: Row) -> bool:
    """Return whether the paper's own value in `row` is below the claim's bound.

    A claim with `ordered_as` takes its attacks' order from our results, and not from the paper's.
    """
    comparisons = row["setup"].get_claim(row["claim"]).comparisons
    has_own_order = any(comparison.ordered_as for comparison in comparisons)
    return not has_own_order and row.get("paper_value", nan) < row["bound"]
