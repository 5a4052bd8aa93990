"""Times seeded random calls of every public function against their limits, the worst first."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from absl import app, flags
from torch import Tensor

from tools.bench import random_calls, report, timing
from tools.bench.memory import peak_bytes
from tools.bench.random_calls import Call
from tools.bench.sweep_baselines import baselines_for

_ALL_METHODS = ["graph", "eager", "compile", "growth"]
_GROWTH = 10
_MARGIN = "limit / ours"

_FUNCTIONS = flags.DEFINE_list("functions", random_calls.FUNCTIONS, "Which to call.")
_METHODS = flags.DEFINE_list("methods", _ALL_METHODS, f"Any of {', '.join(_ALL_METHODS)}.")
_SEED = flags.DEFINE_integer("seed", 0, "That of each function's first call. The others count on.")
_CALLS = flags.DEFINE_integer("calls", 10, "For each function.", lower_bound=1)
_ELEMENTS = flags.DEFINE_float(
    "elements", 1e8, "The most in a tensor, before it grows tenfold.", lower_bound=1
)
flags.set_default(timing.ROUNDS, 3)


class Case(NamedTuple):
    function: str
    seed: int

    def draw(self, scale: int = 1) -> Call:
        return random_calls.draw(*self, int(_ELEMENTS.value), "cuda", scale)


def _check(call: Call) -> None:
    """In float64, the same call takes the portable path."""
    result = call.run()
    first = result if isinstance(result, Tensor) else result[0]
    if call.function in random_calls.SAMPLING:
        # The paths draw differently, so this asks only that no row be found invalid.
        agrees = not (first.isnan() if first.is_floating_point() else first < 0).any()
    else:
        exact = call.with_tensors(Tensor.double).run()
        if call.function in random_calls.LINEAR:
            agrees = (result - exact).norm() <= 0.02 * exact.norm()
        else:
            last, expected = (result, exact) if result is first else (result[1], exact[1])
            agrees = torch.allclose(last.double(), expected.double(), 0, 0, equal_nan=True)
    if not agrees:
        raise SystemExit(f"A wrong result from {call.describe()}")


def _time(call: Call, functions: dict[str, Callable[[Call], Any]], method: str) -> dict[str, float]:
    if method == "compile":
        torch.compiler.reset()
        functions = {name: torch.compile(each, fullgraph=True) for name, each in functions.items()}
    for function in functions.values():
        function(call)

    nbytes = sum(value.nbytes for value in call.arguments.values() if isinstance(value, Tensor))
    copies = timing.cold_copies(lambda: call.with_tensors(random_calls.copy_view), nbytes)
    timer = timing.in_graph if method == "graph" else timing.eager
    return timer({name: timing.over(copies, each) for name, each in functions.items()}, len(copies))


def _against_baselines(call: Call, method: str) -> report.Record:
    baselines = baselines_for(call, method)
    functions = {"ours": Call.run, **{name: each.run for name, each in baselines.items()}}
    times = _time(call, functions, method)
    limits = {name: each.times * times[name] + each.extra for name, each in baselines.items()}
    name = min(limits, key=limits.__getitem__)
    margin = limits[name] / times["ours"]
    figures = {"ours": times["ours"], "baseline": name, "its time": times[name]}
    return {_MARGIN: margin, "met": margin >= 1, **figures}


def _peak_bytes(call: Call) -> int:
    return peak_bytes(call.run) + call.input.nbytes


def _growth(call: Call, grown: Call) -> report.Record:
    _check(grown)
    small, large = (_time(each, {"ours": Call.run}, "graph")["ours"] for each in (call, grown))
    factors = {"time x": large / small, "memory x": _peak_bytes(grown) / _peak_bytes(call)}
    is_met = max(factors.values()) <= _GROWTH
    return {_MARGIN: _GROWTH * small / large, "met": is_met, "ours": small, **factors}


def _measure(case: Case) -> list[report.Record]:
    call = case.draw()
    _check(call)
    records = []
    for method in _METHODS.value:
        if method == "growth":
            figures = _growth(call, case.draw(_GROWTH))
        else:
            figures = _against_baselines(call, method)
        labels = {"seed": case.seed, "rows": len(call.input), "call": call.describe()}
        records.append({"method": method, **figures, **labels})
    return records


def _print_linear_means(records: list[report.Record]) -> None:
    linear = [r for r in records if r["method"] == "graph" and r["baseline"] == "cublas"]
    for name, is_small, target in [("M <= 128", True, 1.15), ("M > 128", False, 1.0)]:
        if ratios := [r["its time"] / r["ours"] for r in linear if (r["rows"] <= 128) == is_small]:
            mean = statistics.geometric_mean(ratios)
            print(f"{name}: cuBLAS takes {mean:.2f} x our time in a graph. The target is {target}.")


def main(_: list[str]) -> None:
    report.check_choices(_FUNCTIONS, random_calls.FUNCTIONS)
    report.check_choices(_METHODS, _ALL_METHODS)
    report.require_gpu()
    seeds = range(_SEED.value, _SEED.value + _CALLS.value)
    cases = [Case(function, seed) for seed in seeds for function in _FUNCTIONS.value]
    records = report.run(cases, _measure, sort_by=_MARGIN)
    report.print_verdict(records)
    _print_linear_means(records)


if __name__ == "__main__":
    app.run(main)
