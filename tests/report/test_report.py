"""Results as text, HTML, LaTeX and spreadsheets. Users' labels stay text in each."""

import csv
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from policybounds.errors import DataError
from policybounds.report import Result, Summary, format_number, write_table


@dataclass(frozen=True, repr=False)
class Shown(Result):
    shown: Summary

    def to_frame(self):
        return pd.DataFrame(self.shown.table)

    def summary(self):
        return self.shown


def everywhere(label):
    table = pd.DataFrame({label: [label], "lower": [-0.5]}, index=pd.Index([label], name=label))
    return Shown(Summary(label, (label,), table, (label,)))


def test_a_series_prints_a_name_and_value_a_line():
    table = pd.Series({"lower": 0.39134, "upper": 0.77921})
    result = Shown(Summary("Bounds on E[y1 - y0]", ("n = 337", "sharp"), table, ("Assumes: outcome",)))
    assert str(result) == "Bounds on E[y1 - y0]    n = 337    sharp\n  lower  0.3913\n  upper  0.7792\nAssumes: outcome"


def test_a_frame_aligns_numbers_right_and_text_left():
    table = pd.DataFrame({"z": [0, 10], "lower": [-np.inf, -0.0], "upper": [1.5, np.nan], "status": ["sharp", "a\nb"]})
    assert repr(Shown(Summary("Envelopes", table=table))).splitlines() == [
        "Envelopes",
        "   z   lower   upper  status",
        "   0    -inf  1.5000  sharp",
        "  10  0.0000          a b",
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [(-1e-5, "-1.000e-05"), (0.001, "0.0010"), (123456.789, "123456.7890"), (3.21e15, "3.210e+15"), (np.int8(3), "3")],
)
def test_numbers(value, text):
    assert format_number(value) == text


def test_long_tables_are_cut_except_in_latex():
    result = Shown(Summary("T", table=pd.DataFrame({"k": range(1000)})))
    lines = [line.strip() for line in repr(result).splitlines()]
    assert lines[11:14] == ["9", "... 980 of 1,000 rows not shown; to_frame() has them all", "990"]
    assert result._repr_html_().count("<tr>") == 22
    assert result.to_latex().count(r"\\") == 1001


def test_notes_wrap():
    lines = repr(Shown(Summary("T", notes=("word " * 30,)))).splitlines()
    assert [len(line) for line in lines] == [1, 99, 51]


@pytest.mark.parametrize("table", [None, pd.DataFrame(), pd.DataFrame({"lower": []}), pd.Series([], dtype=float)])
def test_empty_tables(table):
    result = Shown(Summary("Level set", table=table))
    assert all("Level set" in shown for shown in (repr(result), result._repr_html_(), result.to_latex()))


def test_html_escapes_labels_everywhere():
    html = everywhere("<b>&")._repr_html_()
    assert "<b>" not in html
    assert html.count("&lt;b&gt;&amp;") == 7


def test_latex_escapes_labels_everywhere():
    latex = everywhere(r"5%_&\x δ≤").to_latex()
    assert latex.count(r"5\%\_\&{\textbackslash}x \ensuremath{\delta}\ensuremath{\leq}") == 7


def test_latex_table():
    table = pd.DataFrame({"lower": [-np.inf, -2.5e-7]}, index=["inf", "[0, 1]"])
    rows = [r" & lower \\", r"\midrule", r"inf & $-\infty$ \\", r"{}[0, 1] & $-2.500 \times 10^{-7}$ \\"]
    expected = "\n".join([r"\begin{tabular}{lr}", r"\toprule", *rows, r"\bottomrule", r"\end{tabular}"])
    assert expected in Shown(Summary("T", table=table)).to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_any_label_compiles(tmp_path):
    characters = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2300), 0x4E2D, 0x1F600]))
    labels = [characters[start : start + 32] for start in range(0, len(characters), 32)] + ["[1]", "*", "y₀₁ G⁻⁻"]
    body = Shown(Summary("δ θ φ", ("≤ −",), pd.Series(-1e-9, index=labels), ("% _ &",))).to_latex()
    assert body.isascii()
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-draftmode", "t.tex"], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stdout.decode(errors="replace")


@pytest.mark.parametrize("label", ["=1+1", "+1+1", "-1+δ", "@SUM(A1)", " =1"])
def test_spreadsheets_hold_no_formulas(tmp_path, label):
    frame = everywhere(label).to_frame()
    write_table(frame, tmp_path / "t.csv")
    with open(tmp_path / "t.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [[f"'{label}"] * 2 + ["lower"], [f"'{label}"] * 2 + ["-0.5"]]
    write_table(frame, tmp_path / "t.xlsx")
    cells = [(cell.value, cell.data_type) for row in load_workbook(tmp_path / "t.xlsx").active for cell in row]
    assert cells == [(label, "s"), (label, "s"), ("lower", "s"), (label, "s"), (label, "s"), (-0.5, "n")]


@pytest.mark.parametrize(
    ("name", "read"), [("t.csv", pd.read_csv), ("t.xlsx", partial(pd.read_excel, engine="openpyxl"))]
)
def test_spreadsheets_read_back(tmp_path, name, read):
    frame = pd.DataFrame({"z": [0, 1], "lower": [-np.inf, 1 / 3], "upper": [np.nan, 1e-12], "best": [True, False]})
    write_table(frame, tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), frame, rtol=1e-14, atol=0)


@pytest.mark.parametrize(("name", "message"), [("t.doc", "unknown kind"), ("absent/t.xlsx", "cannot be written")])
def test_bad_destinations(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        write_table(pd.DataFrame({"y": [1]}), tmp_path / name)


def test_importing_loads_no_library_for_files_or_plots():
    heavy = {"matplotlib", "openpyxl", "pylatexenc", "bs4", "python_calamine"}
    code = f"import sys, policybounds.data, policybounds.report; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
