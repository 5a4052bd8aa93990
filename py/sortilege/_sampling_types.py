"""What the sampler's two paths are told. cc/sampling.cc reads these tuples by position.

A tensor here is 0-d or has one value for each row.
"""

from typing import NamedTuple

from torch import Tensor

ORDERS = ("sequential", "joint", "min_p_first")

type DrawSettings = tuple[Tensor | int, Tensor | int, int]  # Seed, offset and invalid token.


class Filters(NamedTuple):
    temperature: Tensor | float = 1.0
    top_k: Tensor | int = 0
    top_p: Tensor | float = 1.0
    min_p: Tensor | float = 0.0
    order: int = 0  # In ORDERS.


# `Filters`, or the same as a bare tuple, which is quicker to make.
type FilterValues = tuple[Tensor | float, Tensor | int, Tensor | float, Tensor | float, int]


class Draw(NamedTuple):
    """Asks for a token from each row."""

    seed: Tensor | int
    offset: Tensor | int
    seed_is_shared: bool
    invalid_token: int
    tokens: Tensor  # To fill.


class Scores(NamedTuple):
    """Asks for log-probabilities: of the drawn tokens if there is a draw, or else of `tokens`."""

    tokens: Tensor | int
    logprobs: Tensor  # To fill.
    raw_logprobs: Tensor  # To fill.
