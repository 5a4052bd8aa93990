"""The README's table of headline ratios, and where in the benchmarks' results each one is."""

import re
import statistics
from typing import NamedTuple

from tools.bench.results import Fields, Results, card, check, in_graph

_LINE = re.compile(r"^\| (.+?) \| (.+?) \| ([\d.]+)× \| \w+ \|$", re.MULTILINE)


class Line(NamedTuple):
    job: str
    peer: str
    ratio: float


class Source(NamedTuple):
    """The geometric mean of a column, over the graph records whose fields have these values."""

    benchmark: str
    column: str
    fields: Fields

    def read(self, results: Results) -> float:
        ratios = [record.get(self.column, 0) for record in in_graph(results, self.fields)]
        if not ratios or 0 in ratios:
            raise ValueError(f'The run of {self.benchmark} lacks "{self.column}" for {self.fields}')
        return statistics.geometric_mean(ratios)


def _logits(kind: str, batch: int) -> Source:
    return Source("logits", "peer / sample", {"kind": [kind], "batch": [batch]})


def _linear(tokens: range) -> Source:
    return Source("linear", "cublas / ours", {"m": tokens})


def _values(data: str, length: int) -> Source:
    return Source("sort", "cub / ours", {"data": [data], "length": [length]})


def _indices(op: str, shape: str, peer: str) -> Source:
    fields = {"op": [op], "shape": [shape], "dtype": ["32-bit"]}
    return Source("stable_sort", f"{peer} / ours", fields)


SOURCES = {
    "`sample`, k = 50, p = 0.9, batch 1": _logits("k_p", 1),
    "`sample`, k = 50, p = 0.9, batch 64": _logits("k_p", 64),
    "`sample`, temperature alone, batch 1": _logits("temperature", 1),
    "`sample_from_probs`, k = 50, batch 64": Source(
        "sampling", "flashinfer / ours", {"vocabulary": [151_936], "k": [50], "batch": [64]}
    ),
    "`linear`, up to 128 tokens": _linear(range(1, 129)),
    "`linear`, over 512 tokens": _linear(range(513, 2**31)),
    "`sort_values`, 10^6": _values("normal", 10**6),
    "`sort_values`, 10^8": _values("normal", 10**8),
    "`sort`, 10^8": _indices("sort", "1e8", "torch"),
    "`sort`, [4096, 4096]": _indices("sort", "4096x4096", "torch"),
    "`topk`, k = 50, [64, 151936]": _indices("top50", "64x151936", "flashinfer"),
    "`topk`, k = 8, [4096, 128]": _indices("top8", "4096x128", "torch"),
}


def show(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 1.3 else f"{ratio:.1f}"


def read(readme: str) -> list[Line]:
    return [Line(job, peer, float(ratio)) for job, peer, ratio in _LINE.findall(readme)]


def update(readme: str, results: Results) -> str:
    """Rewrites the lines that come from this benchmark."""
    check(results, {source.benchmark for source in SOURCES.values()})

    def rewrite(line: re.Match[str]) -> str:
        source = SOURCES[line[1]]
        if source.benchmark != results["benchmark"]:
            return line[0]
        return f"| {line[1]} | {line[2]} | {show(source.read(results))}× | {card(results)} |"

    return _LINE.sub(rewrite, readme)
