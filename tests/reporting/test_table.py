"""Labels from the data stay text in every format."""

import csv
import io
import re
from html.parser import HTMLParser

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from svymi import Table

labels = st.text("<>&\"'\\`*_[]|$~%#{}^=+-@a1", min_size=1, max_size=10)


def table_of(label):
    return Table(label, ["", label], [[label, "-1.5"]], pd.DataFrame(), notes=[label])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text.strip())


@given(labels)
def test_html(label):
    page = Page(table_of(label).to_html())
    assert page.tags == Page(table_of("plain").to_html()).tags
    assert page.texts.count(label) == 4


@given(labels)
def test_latex_and_markdown_keep_their_structure(label):
    def structure(text, escaped, marks):
        return re.findall(marks, re.sub(escaped, "", text))

    latex = r"\\[&%$#_{}]|\\text\w+\{\}|\{[][*]\}", r"[&%$#_{}^~]|\\\w+"
    markdown = r"\\.", r"[|*_`<>\[\]$~]"
    assert structure(table_of(label).to_latex(), *latex) == structure(
        table_of("a").to_latex(), *latex
    )
    assert structure(table_of(label).to_markdown(), *markdown) == structure(
        table_of("a").to_markdown(), *markdown
    )


def test_a_spreadsheet_gets_no_formula_and_keeps_negative_numbers():
    assert list(csv.reader(io.StringIO(table_of("=SUM(A1)").to_csv())))[:2] == [
        ["", "'=SUM(A1)"],
        ["'=SUM(A1)", "-1.5"],
    ]


@given(labels)
def test_no_cell_of_a_csv_starts_a_formula(label):
    for row in csv.reader(io.StringIO(table_of(f" \t{label}").to_csv())):
        assert not any(re.match(r"[=+@\s]|-.*[^\d.,]", cell) for cell in row)


def test_latex_gets_greek_letters_as_mathematics():
    assert r"$\beta$ $\geq$ 1" in table_of("β ≥ 1").to_latex()
