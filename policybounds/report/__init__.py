"""Tables and plots, from tidy frames."""

from policybounds.report.plots.figures import COLORS, axes
from policybounds.report.result import Result
from policybounds.report.spreadsheets import write_table
from policybounds.report.summary import Summary
from policybounds.report.tables import format_number

__all__ = ["COLORS", "Result", "Summary", "axes", "format_number", "write_table"]
