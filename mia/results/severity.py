"""The severity of notes, and what each level does to results.

An `invalid` note voids the verdicts and effects of its setup, and precedes all other output. A
`warning` keeps them, and precedes the findings. Other kinds are listed as limits.
"""

from collections.abc import Iterable, Mapping

from mia.analysis.rows import Row
from mia.results.schema import Note

# The most severe first.
SEVERE_KINDS = ("invalid", "warning")
WITHHELD_REASON = "the verdict is withheld, because the run is invalid"

# By table: the values that replace its verdicts and effects.
_WITHHELD_VALUES: dict[str, Row] = {
    "claims": {"verdict": "not_tested", "reason": WITHHELD_REASON},
    "effects": {
        "effect": "not_tested",
        "verdict_before": "",
        "verdict_after": "",
        "smoothing_matters": False,
        "reason": WITHHELD_REASON,
    },
    "auc_diff": {"attack_order": "not_tested"},
    "attack_orders": {"order": ""},
    "contrasts": {"verdict": "not_tested"},
    "shifts": {"effect": "not_tested"},
    "grid_claims": {"verdict": "not_tested"},
}


def is_voided(notes: Iterable[Note], setup_name: str) -> bool:
    """Return whether one of `notes` voids the verdicts of the setup `setup_name`."""
    return any(note.kind == "invalid" and note.setup in (None, setup_name) for note in notes)


def withhold_verdicts(tables: Mapping[str, list[Row]]) -> dict[str, list[Row]]:
    """Return one setup's `tables` without verdicts and effects. Estimates and intervals stay."""
    withheld = {
        name: [row | _WITHHELD_VALUES.get(name, {}) for row in rows]
        for name, rows in tables.items()
    }
    return withheld | {"overturn": []}
