"""The LaTeX tables have the stored numbers, escape users' text, and compile with the citation."""

import shutil
import subprocess

import pandas as pd
import pytest

from mia.report.citation import compute_content_id
from tests.support.report_files import extract_numbers, extract_pdf_text, remove_whitespace
from tests.support.synthetic import get_synthetic_results

needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("bibtex")), reason="needs pdflatex and bibtex"
)


def compile_latex(source, work_directory, pattern="*"):
    """Compile the citations in `source`, and its tables and figures whose stems match `pattern`.

    Return the text of the document.
    """
    body = [
        rf"\input{{{path.name}}}\clearpage" for path in sorted(source.glob(f"tables/{pattern}.tex"))
    ]
    body += [
        rf"\noindent\includegraphics[width=\linewidth]{{{p.name}}}\par"
        for p in source.glob(f"figures/{pattern}.pdf")
    ]
    for path in (*source.glob("tables/*"), *source.glob("figures/*.pdf"), source / "citation.bib"):
        shutil.copy(path, work_directory)
    (work_directory / "main.tex").write_text(
        r"\documentclass{article}\usepackage{array,booktabs,graphicx}\begin{document}"
        + "\n".join(["", *body, r"\nocite{*}\bibliographystyle{plain}\bibliography{citation}"])
        + r"\end{document}"
    )
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "main"]
    # What a first pass of pdflatex would write for BibTeX.
    (work_directory / "main.aux").write_text(
        "\\citation{*}\n\\bibstyle{plain}\n\\bibdata{citation}\n"
    )
    for command in (["bibtex", "main"], latex):
        process = subprocess.run(
            command, cwd=work_directory, capture_output=True, encoding="latin-1"
        )
        assert process.returncode == 0, process.stdout[-2000:]
    assert "Warning" not in (work_directory / "main.blg").read_text()
    return extract_pdf_text(work_directory / "main.pdf")


def test_auc_table_matches_means_of_metrics_csv(report_directory):
    metrics = pd.read_csv(report_directory / "metrics.csv").fillna({"smoothing": ""})
    means = metrics.groupby(["attack", "reading", "smoothing"]).auc.mean()
    rows = (
        (report_directory / "tables/auc.tex").read_text("utf-8").split("midrule\n")[1].splitlines()
    )
    for attack, row in zip(get_synthetic_results().facts.setups[0].attacks, rows, strict=False):
        actual = [float(extract_numbers(cell)[0]) for cell in row.split(" & ")[1:3]]
        expected = [means[attack, reading].max() for reading in ("paper", "code")]
        assert actual == pytest.approx(expected, abs=0.00051), attack


def test_claims_table_matches_claims_csv(report_directory):
    claims = pd.read_csv(report_directory / "claims.csv").query("smoothing == 'best'")
    lines = (report_directory / "tables/claims.tex").read_text("utf-8").splitlines()
    for claim in get_synthetic_results().facts.paper.claims:
        claim_rows = claims[claims.claim == claim.id].dropna(subset="estimate")
        if claim.parts or claim_rows.empty:
            continue
        (line,) = (line for line in lines if line.startswith(claim.title))
        for cell, row in zip(line.split(" & ")[1:3], claim_rows.itertuples(), strict=True):
            assert row.verdict in cell
            stored = [row.estimate, row.low, row.high]
            assert list(map(float, extract_numbers(cell))) == pytest.approx(stored, abs=0.00051)


@needs_tex
def test_latex_compiles_tables_figures_and_citations_without_overflow(report_directory, tmp_path):
    text = compile_latex(report_directory, tmp_path)
    assert extract_numbers((report_directory / "tables/auc.tex").read_text("utf-8"))[0] in text
    assert compute_content_id(get_synthetic_results()) in text
    assert "Jiayuan Ye" in text
    assert "Overfull" not in (tmp_path / "main.log").read_text("latin-1")


@needs_tex
def test_markup_in_names_is_escaped_in_latex_and_bibtex(injection_directory, tmp_path):
    # TeX's default fonts draw an underscore as a rule, and a backtick as an accent.
    text = remove_whitespace(compile_latex(injection_directory, tmp_path, "[rv]*"))
    for fragment in ("=<script>alert(1)</script>a|b", r"5%#d\e$f${g&amp;[h](i)*j*"):
        assert fragment in text.split("References")[-1]
        assert fragment in text.split("Table1:")[1].split("Table2:")[0]
