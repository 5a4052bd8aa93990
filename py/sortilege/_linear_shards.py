"""Tells DTensor which shardings the linear operators can run on. It redistributes to the nearest.

A rule is the output's placement, and then one for each argument, which is None if it is no tensor.
"""

from typing import Any

from torch.distributed.tensor import Partial, Placement, Replicate, Shard

type Rule = tuple[list[Placement | None], list[Placement | None]]


def _by_tokens(x: Any) -> list[Placement]:
    return [Replicate(), *[Shard(axis) for axis in range(x.ndim - 1)]]


def linear_rules(
    x: Any, weight: Any, bias: Any = None, residual: Any = None, out_dtype: Any = None
) -> list[Rule]:
    def rule(
        of_output: Placement, of_x: Placement, of_weight: Placement, of_bias: Placement
    ) -> Rule:
        addends = [None if bias is None else of_bias, None if residual is None else of_output]
        return [of_output], [of_x, of_weight, *addends, None]

    last = Shard(x.ndim - 1)
    return [
        *[rule(tokens, tokens, Replicate(), Replicate()) for tokens in _by_tokens(x)],
        rule(last, Replicate(), Shard(0), Shard(0)),
        # The ranks' results are summed, so each gets a share of the bias and of the residual.
        rule(Partial(), last, Shard(1), Partial()),
    ]


def gated_rules(x: Any, weight: Any, activation: Any = None) -> list[Rule]:
    """A shard of the weight would part the gate from its other half, or split the gate's sums."""
    return [([tokens], [tokens, Replicate(), None]) for tokens in _by_tokens(x)]
