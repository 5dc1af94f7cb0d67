"""A summary as HTML, for notebooks."""

from html import escape

from policybounds.report.summary import Summary
from policybounds.report.tables import ROWS_AT_EACH_END, Cells, to_cells


def as_html(summary: Summary) -> str:
    heading = "&emsp;".join([f"<strong>{escape(summary.title)}</strong>", *map(escape, summary.facts)])
    # The classes stop MathJax from reading "$5 to $10" as a formula.
    parts = ['<div class="policybounds tex2jax_ignore mathjax_ignore">', f"<p>{heading}</p>"]
    if summary.table is not None:
        parts += _table(to_cells(summary.table, cut=True))
    parts += [f"<p><small>{'<br>'.join(escape(note).splitlines())}</small></p>" for note in summary.notes]
    return "\n".join([*parts, "</div>"])


def _table(cells: Cells) -> list[str]:
    head = [f"<thead>{_row('th', cells.header, cells.numeric)}</thead>"] if cells.header else []
    body = [_row("td", row, cells.numeric) for row in cells.rows]
    if cells.gap:
        gap = f'<tr><td colspan="{len(cells.numeric)}" style="text-align: center">{cells.gap}</td></tr>'
        body.insert(ROWS_AT_EACH_END, gap)
    return ["<table>", *head, "<tbody>", *body, "</tbody>", "</table>"]


def _row(tag: str, row: list[str], numeric: list[bool]) -> str:
    cells = (
        f'<{tag} style="text-align: {"right" if right else "left"}">{escape(cell)}</{tag}>'
        for cell, right in zip(row, numeric, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"
