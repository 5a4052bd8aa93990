"""Times `sort`, `argsort` and `topk` beside PyTorch, CUB and FlashInfer, against their targets."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from absl import app, flags
from torch import Tensor

import sortilege as sl
from tools.bench import cub, report, timing, values

_VOCABULARY = 151_936
_MAIN_SHAPES = ["1e5", "1e7", "1e8", "1x151936", "64x151936", "4096x4096", "65536x256"]
_ROUTING_SHAPES = ["4096x128", "16x256"]
_MAIN_OPS = ["sort", "argsort", "top8", "top50", "top1000"]

_OPS = flags.DEFINE_list(
    "ops", _MAIN_OPS, "Any of sort, argsort, sort_values, topK, and anyK for sorted=False."
)
_SHAPES = flags.DEFINE_list(
    "shapes", _MAIN_SHAPES + _ROUTING_SHAPES, "Such as 64x1e5, or 64x1e5@0 for dim=0."
)
_TRANSPOSED = flags.DEFINE_bool("transposed", False, "Whether the first axis is the innermost.")
_DATA = flags.DEFINE_list("data", ["normal"], "Distributions, from values.py.")
_DTYPES = flags.DEFINE_list("dtypes", ["32-bit", "bfloat16"], f"Any of {', '.join(values.DTYPES)}.")
_METHODS = flags.DEFINE_list("methods", ["graph"], f"Any of {', '.join(timing.TIMERS)}.")

type Function = Callable[[Tensor], Any]


class Case(NamedTuple):
    dtype: str
    data: str
    shape: str
    op: str


def _parse_shape(text: str) -> tuple[list[int], int]:
    sizes, _, dim = text.partition("@")
    try:
        shape, axis = [int(float(size)) for size in sizes.split("x")], int(dim or -1)
    except (ValueError, OverflowError) as error:
        raise app.UsageError(f"--shapes takes such as 64x1e5@0: {error}") from error
    if min(shape) < 1 or not -len(shape) <= axis < len(shape):
        raise app.UsageError(f"--shapes takes positive sizes and one of their dims, got {text}")
    return shape, axis


def _k_of(op: str) -> int | None:
    if selection := re.fullmatch(r"(?:top|any)([1-9]\d*)", op):
        return int(selection[1])
    if op not in ("sort", "argsort", "sort_values"):
        raise app.UsageError(f"--ops takes sort, argsort, sort_values, topK and anyK; got {op}")
    return None


def _fits(case: Case) -> bool:
    shape, dim = _parse_shape(case.shape)
    return (_k_of(case.op) or 0) <= shape[dim]


def _functions(op: str, x: Tensor, dim: int) -> dict[str, Function]:
    if (k := _k_of(op)) is None:
        theirs = torch.argsort if op == "argsort" else torch.sort
        functions: dict[str, Function] = {
            "ours": lambda x: getattr(sl, op)(x, dim),
            "torch": lambda x: theirs(x, dim),
        }
        if x.dim() == 1 and op != "sort_values":
            functions["cub"] = cub.sorter(x, with_indices=True)
        return functions
    is_sorted = op.startswith("top")
    functions = {
        "ours": lambda x: sl.topk(x, k, dim, sorted=is_sorted),
        "torch": lambda x: torch.topk(x, k, dim, sorted=is_sorted),
    }
    are_logits = x.shape[1:] == (_VOCABULARY,) and dim == -1 and x.is_floating_point()
    if are_logits and (flashinfer := report.import_peer("flashinfer.topk")):
        functions["flashinfer"] = lambda x: flashinfer.top_k(x, k, sorted=is_sorted)
    return functions


def _check(op: str, result: Any, x: Tensor, dim: int) -> None:
    k = _k_of(op)
    order = torch.where(x.isnan(), math.nan, x) if x.is_floating_point() else x
    expected = order.argsort(dim=dim, descending=k is not None, stable=True)
    if op == "sort_values":
        agrees = torch.allclose(result, x.gather(dim, expected), rtol=0, atol=0, equal_nan=True)
    else:
        indices = result if op == "argsort" else result.indices
        expected = expected.narrow(dim, 0, k or x.shape[dim])
        if op.startswith("any"):
            indices, expected = indices.sort(dim).values, expected.sort(dim).values
        agrees = torch.equal(indices, expected)
    if not agrees:
        raise SystemExit(f"{op} disagrees with PyTorch's stable sort")


def _target(case: Case, peer: str) -> float:
    is_main = case.shape in _MAIN_SHAPES and case.op in _MAIN_OPS
    is_routing = case.shape in _ROUTING_SHAPES and case.op == "top8"
    is_usual = case.data == "normal" and case.dtype != "float16"
    return 2.0 if is_usual and (is_main or is_routing) and peer != "cub" else 1.0


def _measure(case: Case) -> list[report.Record]:
    shape, dim = _parse_shape(case.shape)
    x = values.make_values_as(case.dtype, case.data, math.prod(shape), "cuda").view(shape)
    if _TRANSPOSED.value:
        x = x.movedim(0, -1).contiguous().movedim(-1, 0)
    inputs = timing.cold_copies(x.clone)
    functions = _functions(case.op, x, dim)
    _check(case.op, functions["ours"](x), x, dim)
    contenders = {name: timing.over(inputs, function) for name, function in functions.items()}

    records = []
    for method in _METHODS.value:
        times = timing.TIMERS[method](contenders, len(inputs))
        ratios = {peer: time / times["ours"] for peer, time in times.items() if peer != "ours"}
        record: report.Record = {"method": method, **case._asdict(), **times}
        record |= {f"{peer} / ours": ratio for peer, ratio in ratios.items()}
        if method == "graph":
            missed = [peer for peer, ratio in ratios.items() if ratio < _target(case, peer)]
            record |= {"met": not missed, "missed": " ".join(missed)}
        records.append(record)
    return records


def main(_: list[str]) -> None:
    report.check_choices(_DATA, list(values.MAKERS))
    report.check_choices(_DTYPES, values.DTYPES)
    report.check_choices(_METHODS, list(timing.TIMERS))
    cases = [
        Case(dtype, data, shape, op)
        for dtype in _DTYPES.value
        for data in _DATA.value
        for shape in _SHAPES.value
        for op in _OPS.value
    ]
    cases = [case for case in cases if _fits(case)]
    report.require_gpu()
    report.print_verdict(report.run(cases, _measure))


if __name__ == "__main__":
    app.run(main)
