"""Checks and retagging of a parsed YAML document, where YAML 1.1 would silently misread it."""

import re
from itertools import pairwise

from yaml import MappingNode, Node, ScalarNode, SequenceNode, YAMLError

_TAG_PREFIX = "tag:yaml.org,2002:"
# Their values are text, even where it looks like a number, a date or a boolean.
_TEXT_KEYS = ("extends", "title", "name", "path", "label", "drop_columns", "feature_columns")
_COUNT_KEYS = (
    *("train_sizes", "n_models", "targets", "distilled_targets", "reseeded", "p_per_class"),
    *("records", "epochs", "batch_size", "members", "group", "models", "distilled_models"),
    *("teachers", "reference_models"),
)
# Keyword arguments of the user's model function, to which the two lists above do not apply.
_USER_KEY = "model_args"
_GROUPED_COUNT = re.compile(r"\d{1,3}([.,' ]\d{3})+")
# Lists that are more probably one number. [250,500] and `n_models: [29,999]` are two values.
_GROUPED_LISTS = {
    "train_sizes": re.compile(r"\d{1,2}(,\d{3})+|\d{3},0\d\d"),
    "n_models": re.compile(r"\d,\d{3}|\d{2,3},0\d\d"),
}
_SCIENTIFIC_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+")


class AmbiguousYamlError(YAMLError):
    """A valid document that probably does not mean what its author intended."""

    def __init__(self, node: Node, message: str):
        super().__init__(f"line {node.start_mark.line + 1}: {message}")


def normalize_document(root: Node) -> None:
    """Retag the scalars under `root` in place. Raise `AmbiguousYamlError` if ambiguous."""
    pending, visited = [(root, "", False)], set()
    while pending:
        node, key, is_user_value = pending.pop()
        if (id(node), key) in visited:
            continue
        visited.add((id(node), key))
        if isinstance(node, MappingNode):
            _check_unique_keys(node)
            is_user_value |= key == _USER_KEY
            pending += [
                (value, "" if is_user_value else _get_key_text(child_key), is_user_value)
                for child_key, value in node.value
            ]
        elif isinstance(node, SequenceNode):
            _check_grouped_list(node, key)
            pending += [(item, key, is_user_value) for item in node.value]
        elif isinstance(node, ScalarNode):
            _normalize_scalar(node, key)


def _get_key_text(key: Node) -> str:
    return key.value if isinstance(key, ScalarNode) else ""


def _check_unique_keys(mapping: MappingNode) -> None:
    """Merge keys (`<<`) are not expanded yet, so a key may override a merged one."""
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if (text := _get_key_text(key)) in lines and text != "<<":
            raise AmbiguousYamlError(
                key, f"the key '{text}' is repeated from line {lines[text]}. Merge the two."
            )
        lines[text] = key.start_mark.line + 1


def _check_grouped_list(sequence: SequenceNode, key: str) -> None:
    if key not in _GROUPED_LISTS:
        return
    items = [item for item in sequence.value if isinstance(item, ScalarNode)]
    # Each line is a run of items that a bare comma separates, as it was typed.
    separators = (
        "," if right.start_mark.index == left.end_mark.index + 1 else "\n"
        for left, right in pairwise(items)
    )
    lines = "".join(item.value + next(separators, "") for item in items)
    for text in lines.splitlines():
        if _GROUPED_LISTS[key].fullmatch(text):
            raise AmbiguousYamlError(
                sequence,
                f"{key}: {text} could be one number or several. Write {text.replace(',', '')} "
                "without a thousands separator, or put a space after each comma.",
            )


def _normalize_scalar(node: ScalarNode, key: str) -> None:
    if key in _COUNT_KEYS and _GROUPED_COUNT.fullmatch(node.value):
        raise AmbiguousYamlError(
            node, f"{key}: write {node.value} as a whole number, without a thousands separator."
        )
    if node.style or node.tag == f"{_TAG_PREFIX}null":
        return
    is_sexagesimal = ":" in node.value and node.tag.endswith((":int", ":float"))
    if key in _TEXT_KEYS or is_sexagesimal:
        node.tag = f"{_TAG_PREFIX}str"
    elif _SCIENTIFIC_NUMBER.fullmatch(node.value):
        node.tag = f"{_TAG_PREFIX}float"
    elif re.fullmatch(r"0[0-9]+", node.value):
        # YAML 1.1 reads a leading zero as octal.
        node.tag, node.value = f"{_TAG_PREFIX}int", node.value.lstrip("0") or "0"
