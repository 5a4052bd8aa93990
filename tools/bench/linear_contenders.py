"""What the benchmarks of linear layers share: flags, inputs, and the check before timing."""

import math
from collections.abc import Mapping

import torch
from absl import flags
from torch import Tensor

from tools.bench import report, timing

DTYPES = flags.DEFINE_list("dtype", "float16", "float16, bfloat16 or both.")
METHODS = flags.DEFINE_list("method", "graph", "Ways to time.")

# At the power limit the clock swings, slowly enough to favour one contender for several rounds.
flags.set_default(timing.ROUNDS, 21)


def check_flags() -> None:
    report.check_choices(DTYPES, ["float16", "bfloat16"])
    report.check_choices(METHODS, list(timing.TIMERS))


def make_weight(features: int, depth: int, dtype: torch.dtype) -> Tensor:
    return torch.empty(features, depth, device="cuda", dtype=dtype).normal_(
        std=1 / math.sqrt(depth)
    )


def cold_factors(
    tokens: int, features: int, depth: int, dtype: torch.dtype
) -> list[tuple[Tensor, Tensor]]:
    """An x and a weight for each call."""

    def make() -> Tensor:
        both = make_weight(features + tokens, depth, dtype)
        both[features:].normal_()
        return both

    return [(both[features:], both[:features]) for both in timing.cold_copies(make)]


def check_agreement(contenders: Mapping[str, timing.Call]) -> None:
    """Each one's first result is near the first contender's."""
    results = {name: torch.as_tensor(call(0)).float() for name, call in contenders.items()}
    first, expected = next(iter(results.items()))
    for name, result in results.items():
        if not (result - expected).norm() <= 0.02 * expected.norm():
            raise RuntimeError(f"{name} disagrees with {first}")
