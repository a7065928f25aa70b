"""The text-table formatter."""

from gpureg._lib.formatting import TableRow, escape_text, format_table


def test_columns_align_by_display_width():
    rows = [TableRow(["name", "n"]), TableRow(["茅台", "10"]), TableRow(["e\u0301", "200"])]
    assert format_table(rows) == ["name    n", "茅台   10", "e\u0301     200"]


def test_remark_follows_the_last_cell_of_a_short_row():
    rows = [TableRow(["a", "1", "2"]), TableRow(["b"], "a long remark")]
    assert format_table(rows) == ["a  1  2", "b  a long remark"]


def test_alignment_and_width_options():
    rows = [TableRow(["1", "a", "2"])]
    assert format_table(rows, left_aligned=[1], min_widths=[3, 2]) == ["  1  a   2"]
    assert format_table(rows, extra_width=3) == ["1    a   2"]


def test_only_unprintable_characters_are_escaped():
    assert escape_text("é\x1b[0m\n") == "é\\x1b[0m\\n"
