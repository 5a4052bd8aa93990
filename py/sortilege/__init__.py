"""Exact, batch-invariant CUDA kernels for PyTorch on Hopper GPUs."""

from sortilege.sampling import (
    Logprobs,
    SampleWithLogprobs,
    filter_logits,
    logprobs,
    sample,
    sample_from_probs,
    sample_with_logprobs,
)

__all__ = [
    "Logprobs",
    "SampleWithLogprobs",
    "filter_logits",
    "logprobs",
    "sample",
    "sample_from_probs",
    "sample_with_logprobs",
]
