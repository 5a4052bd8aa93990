"""Writes the manual's main tables from benchmarks' --json files, and draws the README's plot.

tools/bazel run //tools/bench:publish -- [RESULTS.json...]
"""

import json
import os
import sys
from pathlib import Path

import matplotlib
from absl import app
from matplotlib.figure import Figure

from tools.bench import headline, report, tables
from tools.bench.table_layouts import TABLES


def _draw(lines: list[headline.Line], path: Path) -> None:
    figure = Figure(figsize=(8, 0.3 * len(lines) + 0.7), layout="constrained")
    axes = figure.subplots()
    jobs = [line.job.replace("`", "") for line in lines]
    bars = axes.barh(jobs, [line.ratio for line in lines], color="#56b4e9")
    labels = [f"{headline.show(line.ratio)}× {line.peer}" for line in lines]
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color="black", linestyle=":", linewidth=1)
    axes.set_xlabel("The peer's time over ours. The dotted line is level with it.")
    axes.margins(x=0.32, y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    # The same table gives the same file, and its words stay text.
    with matplotlib.rc_context({"svg.hashsalt": "sortilege", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(argv: list[str]) -> None:
    root = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    readme = (root / "README.md").read_text(encoding="utf-8")
    page = (root / "docs/benchmarks.md").read_text(encoding="utf-8")
    for name in argv[1:]:
        try:
            results = json.loads(report.user_path(name).read_bytes())
            readme = headline.update(readme, results)
            page = tables.update(page, TABLES, results)
        except (OSError, ValueError) as error:
            sys.exit(f"{name}: {error}")
    (root / "README.md").write_text(readme, encoding="utf-8")
    (root / "docs/benchmarks.md").write_text(page, encoding="utf-8")
    _draw(headline.read(readme), root / "docs/headline.svg")


if __name__ == "__main__":
    app.run(main)
