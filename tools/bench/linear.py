"""Times `linear` beside cuBLAS and vLLM's batch-invariant matmul, and holds it to its targets."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from absl import app, flags
from tabulate import tabulate
from torch import Tensor

import sortilege as sl
from tools.bench import linear_contenders, report, timing

# FlashInfer-Bench's GEMM workloads: for each N and K, every M.
_QWEN = [1, 2, 4, 5, 6, 8, 16, 17, 25, 32, 34, 63, 64, 93, 128, 172, 289, 492, 952]
_QWEN += [8828, 11006, 12251, 12853, 14915, 16294]
_LLAMA = [1, 2, 4, 7, 8, 15, 16, 24, 32, 35, 40, 48, 56, 64, 70, *range(72, 257, 8)]
_LLAMA += [972, 2053, 2379, 8192]
_WORKLOADS = {
    (128, 2048): _QWEN,
    (256, 7168): [1, 4, 14, 15, 16, 32, 53, 54, 55, 56, 57, 58, 63, 80, 901, 11948, 14104],
    (2048, 4096): sorted([*_QWEN, 15, 969, 11938, 15813]),
    (5120, 2048): _QWEN,
    (4096, 4096): _LLAMA,
    (6144, 4096): _LLAMA,
    (4096, 14336): _LLAMA,
    (28672, 4096): _LLAMA,
}
_MOST_TOKENS_FOR_VLLM = 256

_SHAPES = flags.DEFINE_list("shapes", None, "Weights as NxK, in place of the workloads'.")
_TOKENS = flags.DEFINE_list("tokens", None, "Values of M, in place of the workloads'.")
_VLLM = flags.DEFINE_bool("vllm", True, f"Also time vLLM, up to M = {_MOST_TOKENS_FOR_VLLM}.")
_BETWEEN = flags.DEFINE_bool("between", False, "Have a PyTorch kernel write x before each call.")
_TRANSPOSED = flags.DEFINE_enum("transposed", None, ["x", "weight"], "Store it column by column.")


class Cell(NamedTuple):
    n: int
    k: int
    m: int


class Target(NamedTuple):
    """The least that the peer's time over ours may be, summed up over some cells."""

    name: str
    has: Callable[[Cell], bool]
    summary: Callable[[list[float]], float]
    least: float
    ratio: str = "cublas / ours"


_MEAN = statistics.geometric_mean
_TARGETS = [
    Target("M <= 128, mean", lambda cell: cell.m <= 128, _MEAN, 1.2),
    Target("M <= 32 at 5120x2048, least", lambda c: c.m <= 32 and c[:2] == (5120, 2048), min, 1.2),
    Target(
        "M <= 32 at 4096x14336, least", lambda c: c.m <= 32 and c[:2] == (4096, 14336), min, 1.1
    ),
    Target("M from 129 to 512, mean", lambda cell: 128 < cell.m <= 512, _MEAN, 1.05),
    Target("M > 512, mean", lambda cell: cell.m > 512, _MEAN, 1.0),
    Target("Every cell, least", lambda _: True, min, 0.93),
    Target("vLLM, mean", lambda _: True, _MEAN, 2, "vllm / ours"),
    Target("vLLM, least", lambda _: True, min, 2, "vllm / ours"),
]


def _laid_out(name: str, factor: Tensor) -> Tensor:
    return factor.view(factor.shape[::-1]).T if name == _TRANSPOSED.value else factor


def _contenders(cell: Cell, dtype: torch.dtype) -> tuple[dict[str, timing.Call], int]:
    plain = linear_contenders.cold_factors(cell.m, cell.n, cell.k, dtype)
    factors = [(_laid_out("x", x), _laid_out("weight", weight)) for x, weight in plain]
    layers: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"ours": sl.linear, "cublas": F.linear}
    has_vllm = _VLLM.value and cell.m <= _MOST_TOKENS_FOR_VLLM
    if has_vllm and (vllm := report.import_peer("vllm.model_executor.determinism.batch_invariant")):
        layers["vllm"] = vllm.linear_batch_invariant

    def call_of(layer: Callable[[Tensor, Tensor], Tensor]) -> timing.Call:
        if _BETWEEN.value:
            return lambda call: layer(-factors[call][0], factors[call][1])
        return lambda call: layer(*factors[call])

    return {name: call_of(layer) for name, layer in layers.items()}, len(factors)


def _measure(cell: Cell) -> list[report.Record]:
    records = []
    for dtype in linear_contenders.DTYPES.value:
        contenders, calls = _contenders(cell, getattr(torch, dtype))
        linear_contenders.check_agreement(contenders)
        for method in linear_contenders.METHODS.value:
            times = timing.TIMERS[method](contenders, calls)
            ratios = {f"{name} / ours": times[name] / times["ours"] for name in list(times)[1:]}
            records.append({"method": method, "dtype": dtype, **cell._asdict(), **times, **ratios})
    return records


def _print_targets(records: list[report.Record], dtype: str) -> None:
    lines = []
    for target in _TARGETS:
        if target.ratio == "vllm / ours" and dtype != "float16":
            continue
        ratios = [
            record[target.ratio]
            for record in records
            if (record["method"], record["dtype"]) == ("graph", dtype)
            and target.ratio in record
            and target.has(Cell(record["n"], record["k"], record["m"]))
        ]
        if ratios:
            ratio = target.summary(ratios)
            lines.append([target.name, len(ratios), ratio, target.least, ratio >= target.least])
    if lines:
        columns = [f"{dtype} in a graph", "cells", "peer / ours", "target", "met"]
        print(f"\n{tabulate(lines, columns, 'github', floatfmt='.3f')}")


def _print_dtype_ratio(records: list[report.Record]) -> None:
    half, brain = (
        [r["ours"] for r in records if (r["method"], r["dtype"]) == ("graph", dtype)]
        for dtype in ["float16", "bfloat16"]
    )
    if half and brain:
        ratio = _MEAN(brain) / _MEAN(half)
        print(f"\nbfloat16 takes {ratio:.3f} of float16's time, in the mean. The target is 1.03.")


def _cells() -> list[Cell]:
    try:
        shapes = [tuple(map(int, shape.split("x"))) for shape in _SHAPES.value or []]
        tokens = [int(count) for count in _TOKENS.value or []]
        cells = [
            Cell(n, k, m)
            for n, k in shapes or _WORKLOADS
            for m in tokens or _WORKLOADS.get((n, k), _QWEN)
        ]
    except ValueError as error:
        raise app.UsageError(f"Expected --shapes=NxK,... and --tokens=M,...: {error}") from error
    # A large product lowers the clock for a while after it.
    return sorted(cells, key=lambda cell: cell.m)


def main(_: list[str]) -> None:
    linear_contenders.check_flags()
    cells = _cells()
    report.require_gpu()
    records = report.run(cells, _measure)
    for dtype in linear_contenders.DTYPES.value:
        _print_targets(records, dtype)
    _print_dtype_ratio(records)


if __name__ == "__main__":
    app.run(main)
