"""Times the sampler on logits beside the peers and the plain read, and holds it to its targets."""

import functools
import itertools
import operator
from typing import NamedTuple

import torch
from absl import app, flags
from torch import Tensor

from tools.bench import _baselines, report, timing
from tools.bench.logits_contenders import TASKS, Contenders, Kind
from tools.bench.rows import PATTERNS, make_logits


class Batch(NamedTuple):
    """`sample` may take `reads` x the plain read + `extra` microseconds."""

    kinds: list[Kind]
    reads: float
    extra: float
    order: str = "sequential"


BATCHES = {
    "greedy": Batch([Kind(temperature=0.0)], 1, 2),
    "temperature": Batch([Kind()], 1.5, 1.5),
    "k": Batch([Kind(top_k=50)], 1, 3),
    "k_p": Batch([Kind(top_k=50, top_p=0.9)], 1, 3),
    "large_k_p": Batch([Kind(top_k=1000, top_p=0.9)], 1.5, 5),
    "p": Batch([Kind(top_p=0.9)], 1.5, 5),
    "min_p": Batch([Kind(min_p=0.05)], 1.5, 5),
    "joint": Batch([Kind(top_k=50, top_p=0.9)], 1.5, 5, "joint"),
    "min_p_first": Batch([Kind(top_k=50, top_p=0.9, min_p=0.05)], 1.5, 5, "min_p_first"),
}
_MIXED = [name for name, batch in BATCHES.items() if batch.order == "sequential"]
_PEERS = ["flashinfer", "vllm"]
_TUNED_VOCABULARY = 151_936

_ROWS = flags.DEFINE_list(
    "rows", "softmax", f"Files from save_logits, or some of {', '.join(PATTERNS)}."
)
_VOCABULARIES = flags.DEFINE_list("vocabulary", str(_TUNED_VOCABULARY), "Lengths of patterns.")
_SIZES = flags.DEFINE_list("batch", "1,8,32,64,256", "Row counts.")
_KINDS = flags.DEFINE_list("kind", ",".join([*BATCHES, "mixed"]), "What the rows ask for.")
_TEMPERATURE = flags.DEFINE_float("temperature", 0.8, "Of the rows that are not greedy.")
_DTYPE = flags.DEFINE_enum("dtype", "bfloat16", ["float32", "float16", "bfloat16"], "Of the rows.")
_TASKS = flags.DEFINE_list("task", ",".join(TASKS), "Which calls to time; `sample` always is.")
_METHODS = flags.DEFINE_list("method", "graph", "Ways to time.")
_PEER_NAMES = flags.DEFINE_list("peers", ",".join(_PEERS), "Whom to time beside us.")


class Case(NamedTuple):
    rows: str
    vocabulary: int
    batch: int


@functools.cache
def _saved_logits(path: str) -> Tensor:
    return torch.as_tensor(torch.load(report.user_path(path)), device="cuda")


def _make_input(case: Case) -> Tensor:
    if case.rows in PATTERNS:
        logits = make_logits(case.rows, case.batch, case.vocabulary, "cuda")
    else:
        saved = _saved_logits(case.rows)
        logits = saved[torch.randint(len(saved), (case.batch,), device="cuda")]
    return logits.to(getattr(torch, _DTYPE.value))


def _contenders(inputs: list[Tensor], name: str) -> Contenders:
    batches = [BATCHES[each] for each in (_MIXED if name == "mixed" else [name])]
    kinds = [
        kind._replace(temperature=_TEMPERATURE.value) if kind.temperature is None else kind
        for batch in batches
        for kind in batch.kinds
    ]
    return Contenders(inputs, kinds, batches[0].order)


def _targets(case: Case, name: str, times: dict[str, float], slowest: float) -> dict[str, float]:
    """The most that each call in a graph may take. `slowest` is of the kinds that are mixed."""
    is_tuned = case.rows == "softmax" and case.vocabulary == _TUNED_VOCABULARY
    batch = BATCHES.get(name)
    limits = {
        "sample": batch.reads * times["read"] + batch.extra if batch else 1.1 * slowest,
        "sample_with_logprobs": 1.5 * times["sample"],
        "logprobs": 1.5 * times["sample"],
        "filter_logits": times["sample"] + times["copy"],
    }
    return {task: limits[task] * (1 if is_tuned else 1.25) for task in TASKS if task in times}


def _peers(contenders: Contenders) -> dict[str, dict[str, timing.Call]]:
    """For each task that has some."""
    peers = {"sample": contenders.peers(_PEER_NAMES.value)}
    if "logprobs" in _TASKS.value and _PEER_NAMES.value:
        peers["logprobs"] = contenders.scoring_peers()
    if "filter_logits" in _TASKS.value:
        peers["filter_logits"] = contenders.filtering_peers(_PEER_NAMES.value)
    return peers


def _measure(case: Case) -> list[report.Record]:
    torch.compiler.reset()  # Or the peers' softmax would reach the limit on recompilations.
    inputs = timing.cold_copies(lambda: _make_input(case))
    sink = torch.empty(1, dtype=torch.int32, device="cuda")
    baselines: dict[str, timing.Call] = {
        "read": lambda call: _baselines.read(inputs[call], inputs[call].nbytes, sink),
        "copy": lambda call: inputs[call].clone(),
    }
    floors = {method: timing.TIMERS[method](baselines, len(inputs)) for method in _METHODS.value}

    records = []
    slowest = 0.0
    for name, method in itertools.product(_KINDS.value, _METHODS.value):
        contenders = _contenders(inputs, name)
        ours = {k: v for k, v in contenders.ours().items() if k in ["sample", *_TASKS.value]}
        peers = _peers(contenders)
        calls = functools.reduce(operator.or_, peers.values(), ours)
        times = timing.TIMERS[method](calls, len(inputs)) | floors[method]
        record: report.Record = {"method": method, **case._asdict(), "kind": name, **times}
        for task, names in peers.items():
            if names:
                record[f"peer / {task}"] = min(times[peer] for peer in names) / times[task]
        if method == "graph":
            slowest = max(slowest, times["sample"] * (name in _MIXED))
            targets = _targets(case, name, times, slowest)
            record["target"] = targets["sample"]
            record["missed"] = " ".join(task for task in targets if times[task] > targets[task])
        records.append(record)
    return records


def main(_: list[str]) -> None:
    report.check_choices(_KINDS, [*BATCHES, "mixed"])
    report.check_choices(_TASKS, TASKS)
    report.check_choices(_METHODS, list(timing.TIMERS))
    report.check_choices(_PEER_NAMES, _PEERS)
    for rows in _ROWS.value:
        if rows not in PATTERNS and not report.user_path(rows).is_file():
            raise app.UsageError(f"--rows takes files or {', '.join(PATTERNS)}; got {rows}")
    report.require_gpu()
    cases = [
        Case(rows, int(vocabulary), int(batch))
        for rows in _ROWS.value
        for vocabulary in (
            _VOCABULARIES.value if rows in PATTERNS else _saved_logits(rows).shape[1:]
        )
        for batch in _SIZES.value
    ]
    report.run(cases, _measure)


if __name__ == "__main__":
    app.run(main)
