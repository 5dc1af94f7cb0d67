"""A summary as plain text."""

import textwrap

from policybounds.report.summary import Summary
from policybounds.report.tables import ROWS_AT_EACH_END, Cells, to_cells

NOTE_WIDTH = 100


def as_text(summary: Summary) -> str:
    lines = ["    ".join([summary.title, *summary.facts])]
    if summary.table is not None:
        lines += [f"  {line}".rstrip() for line in _aligned(to_cells(summary.table, cut=True))]
    for note in summary.notes:
        for line in note.splitlines():
            lines += textwrap.wrap(
                line, NOTE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(lines)


def _aligned(cells: Cells) -> list[str]:
    header = [cells.header] if cells.header else []
    rows = header + cells.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(width) if numeric else cell.ljust(width)
            for cell, width, numeric in zip(row, widths, cells.numeric, strict=True)
        )
        for row in rows
    ]
    if cells.gap:
        lines.insert(len(header) + ROWS_AT_EACH_END, cells.gap)
    return lines
