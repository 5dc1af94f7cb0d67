"""A summary as a booktabs tabular, for pdflatex with no other package."""

import re
import unicodedata

from policybounds.report.summary import Summary
from policybounds.report.tables import Cells, Number, one_line, to_cells

# pylatexenc knows more characters than these, but its commands for the rest need other packages or fonts.
_IN_BASE_FONTS = re.compile(
    "(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[ -~¡-žΑ-ΡΣ-Ωα-ωϑϕϵ–—‘’“”†‡•…‰′€⁰⁴-⁻₀-₉ℓ←↑→↓↔⇐⇒⇔∀∂∃∇∈∉∏∑−∗√∝∞∣∧∨∩∪∫∼≈≠≡≤≥≪≫⊂⊃⊆⊇⊥⋅]"
)
_OWN_SPELLINGS = {"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}", "∅": r"$\emptyset$"}


def as_latex(summary: Summary) -> str:
    # Title and notes stand outside the tabular, where their length cannot stretch its last column.
    lines = [r"\noindent\begin{minipage}{\linewidth}", r"\centering"]
    lines.append(r"\qquad ".join(map(escape, [summary.title, *summary.facts])) + r"\par\smallskip")
    if summary.table is not None and (cells := to_cells(summary.table, cut=False)).numeric:
        lines += _tabular(cells)
    if summary.notes:
        lines.append(r"\par\smallskip\footnotesize")
        lines += [escape(line) + r"\par" for note in summary.notes for line in note.splitlines()]
    return "\n".join([*lines, r"\end{minipage}", ""])


def escape(text: str) -> str:
    """LaTeX that prints `text` as it is written."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub("-(?=-)", "-{}", escaped)


def _character(character: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    if character in _OWN_SPELLINGS:
        return _OWN_SPELLINGS[character]
    if _IN_BASE_FONTS.match(character) and (spelt := unicode_to_latex(character, unknown_char_warning=False)).isascii():
        return spelt
    parts = unicodedata.normalize("NFKD", character)
    if parts != character:
        return "".join(_character(part) for part in parts if not unicodedata.combining(part))
    return f"{{[U+{ord(character):04X}]}}"


def _tabular(cells: Cells) -> list[str]:
    columns = "".join("r" if numeric else "l" for numeric in cells.numeric)
    head = [_row(cells.header), r"\midrule"] if cells.header else []
    return [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        *head,
        *map(_row, cells.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]


def _row(row: list[str]) -> str:
    line = " & ".join(_number(cell) if isinstance(cell, Number) else escape(cell) for cell in row)
    # The line break or rule before it would take a leading [ or * as its own argument.
    return ("{}" if line.startswith(("[", "*")) else "") + line + r" \\"


def _number(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return "$" + mantissa.replace("inf", r"\infty") + power + "$"
