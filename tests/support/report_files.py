"""Read text and numbers from the files of a rendered report."""

import re

import pypdfium2
from markdown_it import MarkdownIt

INJECTION = r"=<script>alert(1)</script> a|b _c_ 5% #d \e $f$ {g &amp; [h](i) *j* `k` @l"
INTERVAL = "[−0.7531, +0.8642]"
MARKDOWN = MarkdownIt("commonmark").enable("table")


def extract_pdf_text(path):
    pages = pypdfium2.PdfDocument(path)
    return " ".join(" ".join(page.get_textpage().get_text_range().split()) for page in pages)


def remove_whitespace(text):
    return re.sub(r"\s", "", text)


def extract_numbers(text):
    """Return the signed decimals in `text` in order, with any minus sign replaced by "-"."""
    return re.findall(r"[-+]?\d\.\d{3,4}\b", re.sub(r"\$-\$|−", "-", text))
