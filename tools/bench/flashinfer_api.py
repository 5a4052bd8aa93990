"""Times our FlashInfer functions beside the real ones, with a setting for each row."""

import functools
import sys
from types import ModuleType
from typing import Any

import torch
from absl import app, flags
from torch import Tensor

from sortilege.integrations import flashinfer
from tools.bench import report, timing

_SETTINGS = {"top_k": 50, "top_p": 0.9, "min_p": 0.05}
_ORDERS = {"top_k_top_p_sampling_from_probs": "joint"}  # As SGLang calls it.
_DTYPES = {"top_k": torch.int32}

_FUNCTIONS = flags.DEFINE_list("functions", flashinfer.__all__, "Which to time.")
_BATCHES = flags.DEFINE_list("batches", "1,32,256", "Batch sizes.")
_VOCABULARY = flags.DEFINE_integer("vocabulary", 151_936, "Tokens in a row.", lower_bound=1)
_METHODS = flags.DEFINE_list("methods", "graph,eager", "How to time.")


def _arguments(name: str, batch: int, method: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        setting: torch.full((batch,), value, dtype=_DTYPES.get(setting), device="cuda")
        for setting, value in _SETTINGS.items()
        if setting in name
    }
    if name in _ORDERS:
        arguments["filter_apply_order"] = _ORDERS[name]
    if method == "graph" and "sampling" in name:  # The engines pass no seed, but a graph needs one.
        arguments["seed"] = arguments["offset"] = torch.ones(1, dtype=torch.int64, device="cuda")
    return arguments


def _check(name: str, rows: Tensor, ours: Any, theirs: Any) -> None:
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        raise RuntimeError(f"The results of {name} differ in shape or dtype")
    if "sampling" not in name:
        torch.testing.assert_close(ours, theirs, rtol=1e-2, atol=1e-4)
    elif "top_k" in name:
        ranks = (rows > rows.gather(1, ours.long()[:, None])).sum(1)
        if ranks.max() >= _SETTINGS["top_k"]:
            raise RuntimeError(f"{name} drew a token outside the top k")


def _measure(peer: ModuleType, case: tuple[str, int]) -> list[report.Record]:
    name, batch = case

    def make() -> Tensor:
        logits = 3 * torch.randn(batch, _VOCABULARY.value, device="cuda")
        return logits if "logits" in name else logits.softmax(-1)

    inputs = timing.cold_copies(make)

    def contender(module: ModuleType, method: str) -> timing.Call:
        function = functools.partial(getattr(module, name), **_arguments(name, batch, method))
        return lambda call: function(inputs[call])

    records = []
    for method in _METHODS.value:
        calls = {"ours": contender(flashinfer, method), "flashinfer": contender(peer, method)}
        _check(name, inputs[0], *[call(0) for call in calls.values()])
        times = timing.TIMERS[method](calls, len(inputs))
        ratio = times["flashinfer"] / times["ours"]
        records.append(
            {"method": method, "function": name, "batch": batch, **times, "ratio": ratio}
        )
    return records


def main(_: list[str]) -> None:
    report.check_choices(_FUNCTIONS, flashinfer.__all__)
    report.check_choices(_METHODS, list(timing.TIMERS))
    report.require_gpu()
    peer = report.import_peer("flashinfer.sampling") or sys.exit("This needs FlashInfer.")
    cases = [(name, int(batch)) for name in _FUNCTIONS.value for batch in _BATCHES.value]
    report.run(cases, functools.partial(_measure, peer))


if __name__ == "__main__":
    app.run(main)
