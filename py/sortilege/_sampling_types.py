"""What the sampler is told. cc/sampling.cc reads the named tuples by position.

A tensor here is 0-d or has one value for each row.
"""

from typing import NamedTuple

from torch import Generator, Tensor

ORDERS = ("sequential", "joint", "min_p_first")

type Real = Tensor | float | None
type Integer = Tensor | int | None

# As a caller gives them: in the order of `Filters`, but with None for off, and the order by name.
type FilterSettings = tuple[Real, Integer, Real, Real, str]
# Seed, offset, generator and invalid token.
type DrawSettings = tuple[Integer, Integer, Generator | None, int]


class Filters(NamedTuple):
    temperature: Tensor | float = 1.0
    top_k: Tensor | int = 0
    top_p: Tensor | float = 1.0
    min_p: Tensor | float = 0.0
    order: int = 0  # In ORDERS.


OFF = Filters()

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
