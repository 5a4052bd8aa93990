"""Reads what a benchmark writes for --json."""

import re
from collections.abc import Collection, Container, Mapping
from typing import Any

type Results = Mapping[str, Any]
type Record = Mapping[str, Any]
type Fields = Mapping[str, Container[Any]]  # The values that each may have.

_HARMLESS_FLAGS = {"json", "rounds"}


def check(results: Results, benchmarks: Collection[str]) -> None:
    """Only a run like those that the manual describes may replace their figures."""
    if not isinstance(results, Mapping) or results.get("benchmark") not in benchmarks:
        names = ", ".join(sorted(benchmarks))
        raise ValueError(f"Expected what --json writes for one of {names}")
    if others := set(results["flags"]) - _HARMLESS_FLAGS:
        raise ValueError(f"Expected a run of the default cases, got one with --{min(others)}")
    if not results["is_complete"]:
        raise ValueError("Expected a whole run, got one that was cut short")


def card(results: Results) -> str:
    if name := re.search(r"\bH[12]00\b", results["device"]):
        return name[0]
    raise ValueError(f"The manual's figures are for an H100 or H200, got {results['device']}")


def in_graph(results: Results, fields: Fields) -> list[Record]:
    return [
        record
        for record in results["records"]
        if record["method"] == "graph"
        and all(record[name] in values for name, values in fields.items())
    ]
