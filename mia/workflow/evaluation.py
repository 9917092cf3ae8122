"""The rule `evaluate`: score the stored banks of a plan."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from mia.audit_data import AuditData, AuditRecords, ModelOutputs
from mia.data.cache import Dataset
from mia.data.splits import select_population_per_class, split_records
from mia.results.study_results import evaluate_study
from mia.study.bank import Bank
from mia.workflow.outputs import write_results_part
from mia.workflow.plan import STORE, Plan
from mia.workflow.provenance import describe_study


class StoredBanks(Mapping[Bank, ModelOutputs]):
    """Loads a bank, and verifies its checksums, on each access."""

    def __init__(self, plan: Plan) -> None:
        self._requests = {key.bank: (key, count) for key, count in plan.banks.items()}

    def __getitem__(self, bank: Bank) -> ModelOutputs:
        return ModelOutputs(**STORE.load_models(*self._requests[bank]))

    def __contains__(self, bank: object) -> bool:
        return bank in self._requests

    def __iter__(self) -> Iterator[Bank]:
        return iter(self._requests)

    def __len__(self) -> int:
        return len(self._requests)


def evaluate_plan(plan: Plan, output_directory: Path, thread_count: int) -> None:
    start = time.perf_counter()
    results = evaluate_study(
        plan.study, plan.data, plan.designs, load_audit_data(plan), thread_count
    )
    provenance = describe_study(plan, time.perf_counter() - start, thread_count)
    write_results_part(results, provenance, output_directory)


def load_audit_data(plan: Plan) -> AuditData:
    dataset, sizes = plan.load_dataset(), sorted({key.bank.train_size for key in plan.banks})
    return AuditData(StoredBanks(plan), {size: _build_pool(plan, dataset, size) for size in sizes})


def _build_pool(plan: Plan, dataset: Dataset, train_size: int) -> AuditRecords:
    labels = dataset.y
    split = split_records(len(labels), train_size, plan.study.seed)
    counts = {design.p_per_class for design in plan.designs}
    population_rows = {count: select_population_per_class(split, labels, count) for count in counts}
    contents = pd.Series([dataset.x[row].tobytes() for row in split.audited])
    return AuditRecords(
        names=split.audited,
        labels=labels[split.audited],
        held_out_labels=labels[split.held_out],
        population={count: (rows, labels[rows]) for count, rows in population_rows.items()},
        content_ids=pd.factorize(contents)[0],
    )
