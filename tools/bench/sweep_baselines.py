"""What the sweep holds a random call against, and how long the call may then take."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tools.bench import _baselines, cub
from tools.bench.random_calls import LINEAR, SAMPLING, Call


class Baseline(NamedTuple):
    """We may take `times` x its time + `extra` microseconds."""

    run: Callable[[Call], Any]
    times: float = 1.0
    extra: float = 0.0


def baselines_for(call: Call, method: str) -> dict[str, Baseline]:
    if call.function in SAMPLING:
        return _for_sampling(call, method)
    if call.function in LINEAR:
        return {"cublas": Baseline(_with_cublas, 1 / 0.9 if _is_aligned(call) else math.inf)}
    return _for_sorting(call, method)


def _for_sampling(call: Call, method: str) -> dict[str, Baseline]:
    if method != "graph":
        return {"mul": Baseline(lambda call: torch.mul(call.input, 2), 1.75)}
    if call.function == "filter_logits":
        return {"copy": Baseline(lambda call: call.input.clone(), 2, 6)}
    sink = torch.empty(1, dtype=torch.int32, device="cuda")

    def read(call: Call) -> None:
        """As many bytes as the rows have, from the aligned start of their memory."""
        _baselines.read(call.input.as_strided([1], [1], 0), call.input.nbytes, sink)

    return {"read": Baseline(read, 2, 6)}


def _is_aligned(call: Call) -> bool:
    x, weight = call.input, call.arguments["weight"]
    features = len(weight) // 2 if call.function == "gated_linear" else len(weight)
    counts = [features, x.shape[1], x.stride(0), x.storage_offset()]
    return x.stride(1) == 1 and all(count % 8 == 0 for count in counts)


def _with_cublas(call: Call) -> Tensor:
    given = call.arguments
    product = F.linear(call.input, given["weight"], given.get("bias"))
    if call.function == "gated_linear":
        gate, up = product.chunk(2, -1)
        return F.silu(gate) * up
    return product + given["residual"] if "residual" in given else product


def _for_sorting(call: Call, method: str) -> dict[str, Baseline]:
    theirs = torch.sort if call.function == "sort_values" else getattr(torch, call.function)
    options = {name: value for name, value in call.arguments.items() if name != "x"}
    baselines = {"torch": Baseline(lambda call: theirs(call.input, **options))}
    is_one_row = call.input.dim() == 1 and call.input.is_contiguous()
    if is_one_row and call.function != "topk" and method != "compile":
        sort = cub.sorter(call.input, with_indices=call.function != "sort_values")
        baselines["cub"] = Baseline(lambda call: sort(call.input))
    return baselines
