from collections.abc import Callable

import torch
from torch import Tensor

from sortilege._allocation import Allocator
from sortilege._repeats import Launch
from sortilege._sampling_types import Draw, FilterValues, Scores

CUDA_VERSION: int
ROW_ALIGNMENT: int
GATE_RUN: int
MAX_EXTENT: int
MAX_ROWS: int
MAX_VOCABULARY: int

def may_overlap(out: Tensor, others: tuple[object, ...], /) -> bool:
    """Whether the address range of `out` meets that of any tensor among the others."""

def signature(arguments: tuple[object, ...], numbers_vary: bool, /) -> bytes | None:
    """None if the call needs PyTorch's dispatcher, as for a gradient or a trace, or has hundreds of
    axes. Each argument must also be a tensor, an int64, a float, an ASCII string, a bool, a dtype,
    a generator, None or a tuple of those."""

def run_sampler(
    rows: Tensor,
    are_logits: bool,
    filters: FilterValues,
    draw: Draw | None,
    scores: Scores | None,
    filtered: Tensor | None,
    routes: Tensor | None = None,
    cluster_blocks: int = 0,
) -> None: ...
def renormalise(rows: Tensor, are_logarithms: bool, /) -> None: ...
def align_factors(
    first: Tensor, second: Tensor, first_copy: Tensor, second_copy: Tensor, /
) -> None: ...
def run_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    out: Tensor,
    gate: int,
    tiling: tuple[bool, int, int, int, int] | None,
    /,
) -> bool: ...
def copy_if_transposed(source: Tensor, target: Tensor) -> bool: ...

class SortPlan:
    scratch_bytes: int
    def __init__(
        self,
        length: int,
        element_bytes: int,
        multiprocessors: int,
        least_size: int = 0,
        rows: int = 1,
    ) -> None: ...
    def kind(self) -> tuple[int, ...]: ...
    def sampled_indices(self) -> list[int]: ...
    def run(
        self,
        rows: Tensor,
        out: Tensor,
        descending: bool,
        scratch: Tensor | None,
        detours: Tensor | None = None,
    ) -> None: ...

class StableSortPlan:
    scratch_bytes: int
    takes_any_layout: bool
    can_skip_between_rows: bool
    can_interleave_results: bool
    suits_value_sort: bool
    def __init__(
        self,
        dtype: torch.dtype,
        rows: int,
        length: int,
        kept: int,
        wants_order: bool,
        wants_indices: bool,
        is_strided: bool,
        multiprocessors: int,
    ) -> None: ...
    def kind(self) -> tuple[int, ...]: ...
    def sampled_indices(self) -> list[int]: ...
    def bind(
        self,
        x: Tensor,
        values: Tensor | None,
        indices: Tensor,
        dim: int,
        descending: bool,
        scratch: Tensor | None,
        allocator: Callable[[Tensor], Allocator],
    ) -> Launch: ...
    def run(
        self,
        x: Tensor,
        values: Tensor | None,
        indices: Tensor | None,
        dim: int,
        descending: bool,
        scratch: Tensor | None,
        detours: Tensor | None = None,
    ) -> None: ...
