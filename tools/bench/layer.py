"""Times the four projections of a Llama-3.1-8B layer in a row, with its gate and its residuals."""

import torch
import torch.nn.functional as F
from absl import app, flags
from torch import Tensor

import sortilege as sl
from tools.bench import linear_contenders, report, timing

_HIDDEN, _QKV, _INTERMEDIATE = 4096, 6144, 14336
_SHAPES = [
    (_QKV, _HIDDEN),
    (_HIDDEN, _HIDDEN),
    (2 * _INTERMEDIATE, _HIDDEN),
    (_HIDDEN, _INTERMEDIATE),
]
_LAYERS = 4  # Each has 436 MB of weights.
_TARGET, _MOST_TOKENS_FOR_TARGET = 1.12, 64

_TOKENS = flags.DEFINE_list("tokens", "1,8,16,32,64,256,2048", "Values of M.")


# Attention is left out: the queries stand in for its result.
def _fused(x: Tensor, qkv: Tensor, output: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    x = sl.linear(sl.linear(x, qkv)[:, :_HIDDEN], output, residual=x)
    return sl.linear(sl.gated_linear(x, gate_up), down, residual=x)


def _unfused(x: Tensor, qkv: Tensor, output: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    x = x + F.linear(F.linear(x, qkv)[:, :_HIDDEN], output)
    gate, up = F.linear(x, gate_up).chunk(2, -1)
    return x + F.linear(F.silu(gate) * up, down)


def _measure(case: tuple[str, int]) -> list[report.Record]:
    name, tokens = case
    dtype = getattr(torch, name)
    x = torch.randn(tokens, _HIDDEN, device="cuda", dtype=dtype)
    layers = [
        [linear_contenders.make_weight(*shape, dtype) for shape in _SHAPES] for _ in range(_LAYERS)
    ]
    contenders: dict[str, timing.Call] = {
        "ours": lambda call: _fused(x, *layers[call % _LAYERS]),
        "cublas": lambda call: _unfused(x, *layers[call % _LAYERS]),
    }
    linear_contenders.check_agreement(contenders)
    records = []
    for method in linear_contenders.METHODS.value:
        times = timing.TIMERS[method](contenders, 4 * _LAYERS)
        ratio = times["cublas"] / times["ours"]
        record = {"method": method, "dtype": name, "m": tokens, **times, "cublas / ours": ratio}
        if method == "graph" and tokens <= _MOST_TOKENS_FOR_TARGET:
            record |= {"target": _TARGET, "met": ratio >= _TARGET}
        records.append(record)
    return records


def main(_: list[str]) -> None:
    linear_contenders.check_flags()
    report.require_gpu()
    cases = [(dtype, int(m)) for dtype in linear_contenders.DTYPES.value for m in _TOKENS.value]
    report.run(cases, _measure)


if __name__ == "__main__":
    app.run(main)
