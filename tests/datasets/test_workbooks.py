import numpy as np
import pytest
from openpyxl import Workbook

from mixpipe import MixpipeError
from mixpipe.datasets import Table

ROWS = [[row % 7 + 0.5, row % 5] for row in range(30)]
TABLE = [["a", "b"], *ROWS]


@pytest.fixture
def saved(tmp_path):
    def save(change=lambda book: None, sheet=None, **sheets):
        book = Workbook()
        del book["Sheet"]
        for title, lines in sheets.items():
            page = book.create_sheet(title)
            for line in lines:
                page.append(line)
        change(book)
        book.save(tmp_path / "book.xlsx")
        return Table(str(tmp_path / "book.xlsx"), sheet=sheet).load()

    return save


def test_the_visible_sheet_with_a_table_is_read(saved):
    def hide(book):
        book["old"].sheet_state, book.active = "hidden", 3

    cover = [["Our survey"], ["Author", "The lab"], ["Year", 2024], ["Place", "Leeds"]]
    data = saved(hide, old=TABLE[:9], cover=cover, blank=[], data=TABLE)
    assert data.rows.tolist() == ROWS
    assert "sheet 'data'" in data.reading[0]


def test_several_tables_are_listed_and_chosen_by_name(saved):
    with pytest.raises(MixpipeError, match=r"'First', 'Second'.*dataset\.sheet"):
        saved(First=TABLE[:9], Second=TABLE)
    assert saved(sheet="second", First=TABLE[:9], Second=TABLE).rows.tolist() == ROWS


def test_each_row_of_merged_cells_has_their_value(saved):
    def merge(book):
        for cells in "A1:C1", "A3:A17", "A18:A32":
            book["data"].merge_cells(cells)

    lines = [["A title"], ["g", "a", "b"], *(["xy"[n // 15], *row] for n, row in enumerate(ROWS))]
    assert saved(merge, data=lines).rows[:, 0].tolist() == [0] * 15 + [1] * 15


def test_groups_of_columns_over_names(saved):
    assert saved(data=[["Size", None], ["a", "b"], *ROWS]).columns == ("a", "b")
    lines = [["Size", None, "Mass"], ["wide", "long", "kg"], *([*row, row[0]] for row in ROWS)]
    assert saved(data=lines).columns == ("Size wide", "Size long", "Mass kg")


def test_notes_beside_the_table_are_left_out(saved):
    def annotate(book):
        page = book["data"]
        page["D1"], page["D2"], page["E2"], page["D40"] = "Notes", "Mean", 3.4, "Checked"

    data = saved(annotate, data=TABLE)
    assert data.rows.tolist() == ROWS
    assert "notes beside the table" in data.reading[-1]


def test_a_stray_cell_is_named_but_mere_formatting_is_not(saved):
    def format_only(book):
        book["data"]["Z1048576"].number_format = "0.0"

    with pytest.raises(MixpipeError, match="stray cell at Z1048576"):
        saved(lambda book: book["data"].cell(1_048_576, 26, " "), data=TABLE)
    assert saved(format_only, data=TABLE).rows.tolist() == ROWS


def test_error_cells_are_named(saved):
    with pytest.raises(MixpipeError, match="row 3, column 'a': '#DIV/0!'"):
        saved(data=[["a"], [1], ["#N/A"], ["#DIV/0!"], [4]])
    assert np.isnan(saved(data=[["a"], [1], ["#N/A"], [4]]).rows).sum() == 1


@pytest.mark.parametrize(("lines", "message"), [([], "it is empty"), (TABLE[:1], "has no rows")])
def test_a_sheet_without_rows(saved, lines, message):
    with pytest.raises(MixpipeError, match=message):
        saved(data=lines)
