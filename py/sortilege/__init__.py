"""Exact, batch-invariant CUDA kernels for PyTorch on Hopper GPUs."""

from sortilege.linear_layers import gated_linear, linear
from sortilege.modules import Linear, replace_linears
from sortilege.sampling import (
    Logprobs,
    SampleWithLogprobs,
    filter_logits,
    logprobs,
    sample,
    sample_from_probs,
    sample_with_logprobs,
)
from sortilege.sorting import argsort, sort, sort_values, topk

__all__ = [
    "Linear",
    "Logprobs",
    "SampleWithLogprobs",
    "argsort",
    "filter_logits",
    "gated_linear",
    "linear",
    "logprobs",
    "replace_linears",
    "sample",
    "sample_from_probs",
    "sample_with_logprobs",
    "sort",
    "sort_values",
    "topk",
]
