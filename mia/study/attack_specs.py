"""The specification of each built-in attack. `mia.scoring` has each family's fit function."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

# The auxiliary models. `target` means that there are none. `shadow` and `reference` models train
# on the population where there is one, and `keep_mask` models on halves of the audited records.
BankKind = Literal["target", "shadow", "reference", "distilled", "leave_out", "keep_mask"]
RequiredInput = Literal["labels", "population", "references", "distilled", "leave_out"]


@dataclass(frozen=True)
class AttackSpec:
    name: str
    title: str
    bank_kind: BankKind
    required_inputs: tuple[RequiredInput, ...]
    # Attacks of one family reuse one fit. None means that the family is `name`.
    shared_family: str | None = None
    # The paper's game in which the threshold promises an FPR of alpha; None without a threshold.
    game: str | None = None

    @property
    def family(self) -> str:
        return self.shared_family or self.name

    @property
    def has_threshold(self) -> bool:
        """Whether the attack has an alpha and smoothings, as the paper's five attacks do."""
        return self.game is not None


def _make_lira_spec(name: str, title: str) -> AttackSpec:
    return AttackSpec(name, title, "keep_mask", ("references",), shared_family="lira")


ATTACK_SPECS = {
    spec.name: spec
    for spec in (
        AttackSpec("S", "S", "shadow", ("references", "labels"), game="general"),
        AttackSpec("P", "P", "target", ("population",), game="fixed_model"),
        AttackSpec("R", "R", "reference", ("references",), game="fixed_record"),
        AttackSpec("D", "D", "distilled", ("distilled",), game="fixed_record_and_data"),
        AttackSpec("L", "L", "leave_out", ("leave_out",), game="fixed_record_and_data"),
        _make_lira_spec("lira_online", "LiRA online"),
        _make_lira_spec("lira_online_fixed", "LiRA online, fixed variance"),
        _make_lira_spec("lira_offline", "LiRA offline"),
        _make_lira_spec("lira_offline_fixed", "LiRA offline, fixed variance"),
        AttackSpec("global", "Global threshold", "target", ()),
        AttackSpec("rmia", "RMIA", "keep_mask", ("references",)),
    )
}
PAPER_ATTACKS = tuple(name for name, spec in ATTACK_SPECS.items() if spec.has_threshold)


def get_attack_spec(name: str) -> AttackSpec:
    """Return the built-in attack `name`. Any other name is a user's attack on R's models."""
    return ATTACK_SPECS.get(name) or AttackSpec(name, name, "reference", ("references",))


def find_missing_attacks(
    missing_inputs: Mapping[RequiredInput, str], user_attacks: Iterable[str] = ()
) -> dict[str, str]:
    """Map each attack that requires one of `missing_inputs` to that input's reason.

    If an attack lacks several inputs, the last of them in `missing_inputs` gives the reason.
    The attacks are the built-in ones and `user_attacks`.
    """
    return {
        spec.name: reason
        for input_name, reason in missing_inputs.items()
        for spec in map(get_attack_spec, (*ATTACK_SPECS, *user_attacks))
        if input_name in spec.required_inputs
    }
