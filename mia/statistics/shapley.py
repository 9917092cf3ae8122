"""Shapley values of a cooperative game."""

import math
from collections.abc import Mapping


def compute_shapley_values(values: Mapping[frozenset[str], float]) -> dict[str, float]:
    """Return each player's mean marginal contribution. `values` has every coalition's value."""
    players = max(values, key=len)
    return {
        player: sum(
            (values[coalition | {player}] - value) / math.comb(len(players) - 1, len(coalition))
            for coalition, value in values.items()
            if player not in coalition
        )
        / len(players)
        for player in players
    }
