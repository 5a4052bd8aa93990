"""Writes a benchmark's records into the tables of a Markdown page.

Each table follows a comment with its name. A cell shows the first record that has the
fields of its row and of its column, and is empty if there is none.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tools.bench.results import Fields, Record, Results, card, in_graph

type Show = Callable[[Record], str]

_TABLE = re.compile(r"^<!-- table: (.+) -->\n\n(?:\|.*\n)+", re.MULTILINE)


class Axis(NamedTuple):
    """A row or a column, which may show its cells in a way of its own."""

    label: str
    fields: Fields
    show: Show | None = None


class Table(NamedTuple):
    benchmark: str
    corner: str
    rows: list[Axis]
    columns: list[Axis]
    show: Show

    def write(self, results: Results) -> str:
        def cell(row: Axis, column: Axis) -> str:
            records = in_graph(results, {**row.fields, **column.fields})
            return (row.show or column.show or self.show)(records[0]) if records else ""

        def line(first: str, others: list[str]) -> str:
            return f"| {' | '.join([first, *others])} |\n"

        lines = [
            line(f"{self.corner} ({card(results)})", [column.label for column in self.columns])
        ]
        lines += [f"|---|{'--:|' * len(self.columns)}\n"]
        lines += [line(row.label, [cell(row, each) for each in self.columns]) for row in self.rows]
        return "".join(lines)


def update(page: str, tables: Mapping[str, Table], results: Results) -> str:
    """Rewrites the tables that come from this benchmark."""

    def rewrite(marked: re.Match[str]) -> str:
        table = tables[marked[1]]
        if table.benchmark != results["benchmark"]:
            return marked[0]
        try:
            return f"<!-- table: {marked[1]} -->\n\n{table.write(results)}"
        except KeyError as error:
            raise ValueError(f"The run of {table.benchmark} lacks {error}") from error

    return _TABLE.sub(rewrite, page)
