"""Word and Excel get the numbers, the footnotes and the suppression, and labels stay text."""

import csv
import io

import docx
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from samples import complete, refused

import svymi

labels = st.text("<>&\"'\\=+-@{}$_%ar1é", min_size=1, max_size=8)


def table_of(label):
    return svymi.Table(label, ["", label], [[label, label]], pd.DataFrame(), notes=[label])


def in_word(parts, folder):
    svymi.to_docx(folder / "t.docx", parts)
    return docx.Document(folder / "t.docx")


def in_excel(table, folder):
    table.to_excel(folder / "t.xlsx")
    return openpyxl.load_workbook(folder / "t.xlsx")


def values(sheet):
    return [[cell.value for cell in row] for row in sheet.iter_rows()]


@settings(max_examples=8)
@given(labels)
@example("=SUM(A1)")
@example("{=1+1}")
@example("007")
@example("<r><t>a</t></r>")
@example("<w:p/>")
@example("http://example.org")
def test_labels_stay_text(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("office")
    cells = [
        c for row in in_excel(table_of(label), folder).active.iter_rows() for c in row if c.value
    ]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [(label, "s", None)] * 5
    document = in_word([table_of(label), label], folder)
    assert [paragraph.text for paragraph in document.paragraphs] == [label] * 3
    assert [cell.text for cell in document.tables[0].rows[1].cells] == [label] * 2


def test_characters_that_xml_lacks_do_not_spoil_a_document(tmp_path):
    assert in_word(table_of("a\x00\x0b\uffffb"), tmp_path).paragraphs[0].text == "ab"


def test_a_workbook_has_unrounded_numbers_and_a_reference_row(frame, tmp_path):
    model = complete(frame).glm("y ~ sex + x")
    sheet = in_excel(svymi.regression_table(model), tmp_path).active
    rows = {row[0]: row[1:] for row in values(sheet)}
    assert rows["Female"][:3] == [(frame["sex"] == "Female").sum(), 0, "reference"]
    expected = model.to_frame().loc["x", ["estimate", "ci_low", "ci_high", "p_value"]]
    assert rows["x"][1:] == pytest.approx(expected.tolist(), rel=1e-12)


@pytest.mark.parametrize(
    "tabulate",
    [
        lambda s: s.proportion("sick", where="x > 1.7").to_table(),
        lambda s: s.table_one("sick", where="x > 1.7"),
        lambda s: s.count_table("sick", where="x > 1.7"),
    ],
)
def test_a_withheld_percentage_is_in_no_format_and_its_mark_is_in_all(frame, tmp_path, tabulate):
    frame["sick"] = frame["sick"].mask(frame.index % 3 == 0, "No")
    survey = complete(frame)
    table, share = tabulate(survey), 100 * survey.proportion("sick", where="x > 1.7").params["Yes"]
    document = in_word(table, tmp_path)
    formats = {
        "Word": [[c.text for c in row.cells] for row in document.tables[0].rows]
        + [[document.paragraphs[-1].text]],
        "Excel": values(in_excel(table, tmp_path).active),
        "CSV": list(csv.reader(io.StringIO(table.to_csv()))),
    }
    for rows in formats.values():
        (row,) = (row for row in rows if str(row[0]).startswith("Yes"))
        texts = [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row[1:]]
        assert any("*" in text for text in texts)
        assert not any(f"{share:.1f}" in text for text in texts)
        assert "NCHS standard" in str(rows)
    for text in (table.to_html(), table.to_latex(), table.to_markdown()):
        assert "NCHS standard" in text and f"{share:.1f}" not in text


def test_word_marks_footnotes_with_raised_letters(frame, tmp_path):
    document = in_word(complete(frame).proportion("sick", where="x > 1.7").to_table(), tmp_path)
    for paragraph in (document.tables[0].rows[1].cells[0].paragraphs[0], document.paragraphs[-1]):
        assert [run.text for run in paragraph.runs if run.font.superscript] == ["a"]


def test_a_very_wide_table_is_continued_with_every_column(frame, tmp_path):
    table = complete(frame.assign(site=frame.index % 20)).table_one("y", by="site")
    document = in_word(table, tmp_path)
    page = document.sections[0]
    assert len(document.tables) > 1 and page.page_width > page.page_height
    assert [c.text for part in document.tables for c in part.rows[1].cells[1:]] == table.rows[0][1:]
    room = page.page_width - page.left_margin - page.right_margin
    assert all(sum(c.width for c in part.columns) <= 1.001 * room for part in document.tables)


def test_a_summary_keeps_its_second_table(survey, tmp_path):
    summary = survey.glm("y ~ x").summary()
    assert (
        len(in_word(summary, tmp_path).tables) == len(in_excel(summary, tmp_path).worksheets) == 2
    )


def test_what_is_no_part_of_a_document_is_refused_before_the_file_is_written(survey, tmp_path):
    with refused(r"to_table\(\)"):
        in_word([survey.mean("y")], tmp_path)
    assert not list(tmp_path.iterdir())
