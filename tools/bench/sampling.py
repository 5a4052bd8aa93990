"""Times top-k sampling beside the peers and the plain read, and holds it to its targets."""

from typing import NamedTuple

import torch
from absl import app, flags

from tools.bench import _baselines, report, timing
from tools.bench.rows import PATTERNS, make_rows
from tools.bench.sampling_contenders import FLASHINFER, OURS, PEERS, Contenders

_VOCABULARIES = flags.DEFINE_list("vocabulary", "151936,129280", "Row lengths.")
_BATCHES = flags.DEFINE_list("batch", "1,8,32,64,256", "Row counts.")
_KS = flags.DEFINE_list("k", "50,1000", "Values of k. 0 is no filter, and -1 stands for V - 1.")
_PATTERNS = flags.DEFINE_list("pattern", "softmax", f"`all`, or some of {', '.join(PATTERNS)}.")
_DTYPE = flags.DEFINE_enum("dtype", "float32", ["float32", "float16", "bfloat16"], "Of the rows.")
_METHODS = flags.DEFINE_list("method", ",".join(timing.TIMERS), "Ways to time.")
_PEERS = flags.DEFINE_list("peers", ",".join(PEERS), "Whom to time beside us.")


class Case(NamedTuple):
    pattern: str
    vocabulary: int
    k: int
    batch: int


def _target(case: Case, read: float, flashinfer: float) -> float:
    """The most that a call in a graph may take."""
    limits = [6 * read + 20]
    if case.pattern == "softmax" and 0 < case.k <= 64:
        limits += [1.03 * read + 2.5, flashinfer / 2 if case.batch <= 8 else flashinfer]
    elif case.pattern == "softmax" and case.k == 1000:
        limits += [flashinfer / (2 if case.batch <= 8 else 1.2 if case.batch <= 64 else 1.1)]
    return min(limits)


def _measure(case: Case) -> list[report.Record]:
    dtype = getattr(torch, _DTYPE.value)
    inputs = timing.cold_copies(
        lambda: make_rows(case.pattern, case.batch, case.vocabulary, "cuda").to(dtype)
    )
    contenders = Contenders(inputs, case.k)
    calls = contenders.available(_PEERS.value)
    for name, call in calls.items():
        contenders.check(name, call)
    sink = torch.empty(1, dtype=torch.int32, device="cuda")
    calls["read"] = lambda call: _baselines.read(inputs[call], inputs[call].nbytes, sink)

    records = []
    for method in _METHODS.value:
        times = timing.TIMERS[method](calls, len(inputs))
        record: report.Record = {"method": method, **case._asdict(), **times}
        flashinfer = min(times.get(name, float("inf")) for name in FLASHINFER)
        if flashinfer < float("inf"):
            record["flashinfer / ours"] = flashinfer / times[OURS]
        if method == "graph":
            record["target"] = _target(case, times["read"], flashinfer)
            record["met"] = times[OURS] <= record["target"]
        records.append(record)
    return records


def main(_: list[str]) -> None:
    report.check_choices(_PATTERNS, ["all", *PATTERNS])
    report.check_choices(_METHODS, list(timing.TIMERS))
    report.check_choices(_PEERS, PEERS)
    report.require_gpu()
    patterns = list(PATTERNS) if _PATTERNS.value == ["all"] else _PATTERNS.value
    cases = [
        Case(pattern, vocabulary, vocabulary + k if k < 0 else k, batch)
        for pattern in patterns
        for vocabulary in map(int, _VOCABULARIES.value)
        for k in map(int, _KS.value)
        for batch in map(int, _BATCHES.value)
    ]
    report.run(cases, _measure)


if __name__ == "__main__":
    app.run(main)
