"""The content id of a result directory, and its BibTeX entries."""

import hashlib
from dataclasses import dataclass

import numpy as np
from pandas.api.types import is_numeric_dtype

from mia.report.renderers.latex import escape_latex
from mia.results.schema import ResultMetadata, Results

AUTHOR = "The mia-repro maintainers"


@dataclass(frozen=True)
class SourceRevision:
    """The revision of mia-repro that computed a result. A field is None where it is unknown."""

    version: str | None = None
    year: int | None = None
    commit: str | None = None
    # Whether tracked files differed from `commit`.
    is_dirty: bool = False


def compute_content_id(results: Results) -> str:
    """Return a digest of the metadata and tables of `results`, independent of numeric dtypes."""
    # Fields added since an earlier format must not change the id of its results.
    facts = results.facts.model_dump_json(exclude_unset=results.stored_tables is not None)
    digest = hashlib.sha256(facts.encode())
    for name, table in sorted((results.stored_tables or results.tables).items()):
        for title, column in table.items():
            digest.update(f"\0{name}.{title}\0".encode())
            if is_numeric_dtype(column):
                values = column.to_numpy(dtype=float, na_value=np.nan)
                # NaNs and zeros each have several bit patterns.
                digest.update(
                    np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8").tobytes()
                )
            else:
                digest.update("\0".join(map(str, column.tolist())).encode())
    return digest.hexdigest()[:12]


def _format_entry(kind: str, key: str, **fields: str) -> str:
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{kind}{{{key},\n{lines}}}\n"


def format_bibtex(facts: ResultMetadata, identifier: str, revision: SourceRevision) -> str:
    """Return BibTeX entries for the report with the content id `identifier` and for the paper.

    The standard styles print no `version` field, so `revision` is part of the other fields.
    """
    paper = facts.paper
    software = f"mia-repro {revision.version}" if revision.version else "mia-repro"
    notes = [f"Content id {identifier}"]
    if revision.commit:
        changes = " with uncommitted changes" if revision.is_dirty else ""
        notes.append(f"commit {revision.commit[:12]}{changes}")
    if facts.data.stand_in:
        notes.append("stand-in data")
    report_entry = _format_entry(
        "misc",
        f"mia-repro-{identifier}",
        author=f"{{{AUTHOR}}}",
        title=f"{{{escape_latex(facts.title)}}}",
        howpublished=escape_latex(f"Report of {software}, {facts.kind} {facts.name}"),
        year=str(revision.year or ""),
        note=escape_latex("; ".join(notes)),
    )
    paper_entry = _format_entry(
        "inproceedings",
        f"{paper.authors[0].split()[-1].lower()}{paper.year}{paper.title.split()[0].lower()}",
        author=escape_latex(" and ".join(paper.authors)),
        title=f"{{{escape_latex(paper.title)}}}",
        booktitle=escape_latex(paper.venue),
        year=str(paper.year),
        eprint=escape_latex(paper.arxiv),
        archiveprefix="arXiv",
    )
    return f"{report_entry}\n{paper_entry}"
