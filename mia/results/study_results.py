"""Compute the results of a study."""

from collections.abc import Sequence

from mia.audit_data import AuditData
from mia.data.cache import DataInfo
from mia.results.evaluate import evaluate_designs
from mia.results.schema import DatasetMetadata, Note, Results
from mia.study.design import ExperimentDesign
from mia.study.settings import Study


def evaluate_study(
    study: Study,
    info: DataInfo,
    designs: Sequence[ExperimentDesign],
    audit_data: AuditData,
    threads: int = 1,
) -> Results:
    """Evaluate the `designs` of `study` on `audit_data`, with `threads` threads.

    `info` describes the data set.
    """
    notes = [Note(kind="data", text=text) for text in info.notes]
    notes += (Note(kind="cut", text=text) for text in study.cuts)
    if study.precision != "float32":
        text = f"Models were trained in {study.precision}, which can change what they memorise."
        notes.append(Note(kind="cut", text=text))
    return evaluate_designs(
        designs,
        audit_data,
        margins=study.margins,
        notes=notes,
        threads=threads,
        alphas=study.alphas,
        fprs=study.fprs,
        kind="study",
        name=study.name,
        title=study.title,
        seed=study.seed,
        precision=study.precision,
        data=DatasetMetadata(**info.model_dump(include=set(DatasetMetadata.model_fields))),
    )
