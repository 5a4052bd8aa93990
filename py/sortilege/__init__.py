"""Exact, batch-invariant CUDA kernels for PyTorch on Hopper GPUs."""

from sortilege.sampling import sample_from_probs

__all__ = ["sample_from_probs"]
