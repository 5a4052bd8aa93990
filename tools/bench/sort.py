"""Times `sort_values` beside CUB's SortKeys, and holds it to its targets."""

import bisect
from typing import NamedTuple

import torch
from absl import app, flags
from torch import Tensor

import sortilege as sl
from tools.bench import cub, report, timing, values

_NAMES = [*values.MAKERS, *values.AGAINST_THE_SAMPLE]
_DATA = flags.DEFINE_list("data", _NAMES, "Distributions, from values.py.")
_SIZES = flags.DEFINE_list("sizes", ["1e5", "1e6", "1e7", "1e8"], "Lengths of the row.")
_DTYPES = flags.DEFINE_list("dtypes", ["32-bit"], "Any of 32-bit, float16 and bfloat16.")
_METHODS = flags.DEFINE_list("methods", ["graph"], f"Any of {', '.join(timing.TIMERS)}.")
_TORCH = flags.DEFINE_bool("torch", False, "Also time torch.sort, which finds indices too.")

# CUB's time over ours at each of these lengths, and the lower of its neighbours between them.
_TARGET_LENGTHS = [10**5, 10**6, 10**7, 10**8]
_TARGETS = [
    (values.LEADERBOARD, [3.5, 3.5, 2.7, 2.7]),
    (values.SMOOTH, [3.5, 3.5, 2.5, 2.3]),
    (values.REPETITIVE, [1.5] * 4),
]


class Case(NamedTuple):
    dtype: str
    data: str
    length: int


def _target(case: Case) -> float:
    if case.dtype != "32-bit":
        return 3.0 if case.length >= 10**7 else 1.0
    for names, ratios in _TARGETS:
        if case.data in names and _TARGET_LENGTHS[0] <= case.length <= _TARGET_LENGTHS[-1]:
            return ratios[bisect.bisect_left(_TARGET_LENGTHS, case.length)]
    return 0.4 if case.data in values.AGAINST_THE_SAMPLE else 1.0


def _check(ours: Tensor, theirs: Tensor) -> None:
    # CUB puts the NaNs that have their sign bit set first.
    count = len(theirs) - int(theirs.isnan().sum())
    if not (torch.equal(ours[:count], theirs[~theirs.isnan()]) and ours[count:].isnan().all()):
        raise SystemExit("sort_values disagrees with CUB")


def _measure(case: Case) -> list[report.Record]:
    row = values.make_values_as(case.dtype, case.data, case.length, "cuda")
    rows = timing.cold_copies(row.clone)
    ours, with_cub = torch.empty_like(row), cub.sorter(row, with_indices=False)
    contenders: dict[str, timing.Call] = {
        "ours": lambda call: sl.sort_values(rows[call], out=ours),
        "cub": lambda call: with_cub(rows[call]),
    }
    if _TORCH.value:
        contenders["torch"] = lambda call: rows[call].sort()
    _check(sl.sort_values(row, out=ours), with_cub(row))

    records = []
    for method in _METHODS.value:
        times = timing.TIMERS[method](contenders, len(rows))
        ratio = times["cub"] / times["ours"]
        record = {"method": method, **case._asdict(), **times, "cub / ours": ratio}
        if method == "graph":
            record |= {"target": _target(case), "met": ratio >= _target(case)}
        records.append(record)
    return records


def _lengths() -> list[int]:
    try:
        lengths = [int(float(size)) for size in _SIZES.value]
    except (ValueError, OverflowError) as error:
        raise app.UsageError(f"--sizes takes numbers such as 3e6: {error}") from error
    if not all(1 <= length < 2**31 for length in lengths):
        raise app.UsageError(f"--sizes takes lengths from 1 to 2^31 - 1, got {lengths}")
    return lengths


def main(_: list[str]) -> None:
    report.check_choices(_DATA, _NAMES)
    report.check_choices(_DTYPES, values.DTYPES)
    report.check_choices(_METHODS, list(timing.TIMERS))
    cases = [Case(t, data, n) for t in _DTYPES.value for data in _DATA.value for n in _lengths()]
    report.require_gpu()
    report.print_verdict(report.run(cases, _measure))


if __name__ == "__main__":
    app.run(main)
