"""Convert the stored contrast "limit - FPR" to the FPR, so that an effect has one sign."""

import re

from mia.report.formatting import Row

_STORED_LABEL = re.compile(r"(?P<limit>[\d.]+) − FPR\((?P<attack>\w+)\) at alpha (?P<alpha>[\d.]+)")
_CHANGE_COLUMNS = ("delta", "share", "gap")


def describe_fpr(attack: str) -> str:
    """Return the name of the measured FPR of `attack`. D's alpha is defined on distilled models."""
    return f"{attack}’s FPR" + (" on real non-members" if attack == "D" else "")


def convert_fpr_contrast(row: Row, rate_margin: float) -> Row:
    """Return `row` in terms of the FPR if its contrast is a limit less an FPR, else unchanged.

    A converted row gains `fpr_attack` and `alpha`, and its `bound` is an upper bound. One with an
    estimate also gains `is_conservative`: whether its interval is below alpha over `rate_margin`.
    """
    if not (match := _STORED_LABEL.fullmatch(row.get("contrast", ""))):
        return row
    attack, alpha = match["attack"], float(match["alpha"])
    offset = float(match["limit"]) if "estimate" in row else 0
    converted = {
        **row,
        **{column: -row[column] for column in _CHANGE_COLUMNS if column in row},
        "contrast": f"{describe_fpr(attack)} at alpha {alpha:g}",
        "fpr_attack": attack,
        "alpha": alpha,
    }
    if "low" in row:
        converted |= {"low": offset - row["high"], "high": offset - row["low"]}
    if "estimate" in row:
        converted |= {column: offset - row[column] for column in ("estimate", "bound")}
        converted["low"] = max(converted["low"], 0)
        converted["is_conservative"] = (
            row["verdict"] == "supported" and converted["high"] < alpha / rate_margin
        )
    return converted
