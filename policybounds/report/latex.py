"""A summary as a booktabs tabular."""

from policybounds.report.summary import Summary


def as_latex(summary: Summary) -> str:
    table = "" if summary.table is None else summary.table.to_latex(escape=True)
    return table
