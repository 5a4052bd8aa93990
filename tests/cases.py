"""Filters that several test files go through."""

import torch
from hypothesis import strategies as st

DTYPES = [torch.float32, torch.float16, torch.bfloat16]

OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}

# Each filter alone, and each order with a k on either side of 1,024.
MIXES = {
    "none": {},
    "greedy": {"temperature": 0},
    "temperature": {"temperature": 0.7},
    "k": {"temperature": 1.3, "top_k": 50},
    "large_k": {"top_k": 2000},
    "p": {"temperature": 0.8, "top_p": 0.9},
    "small_p": {"temperature": 2, "top_p": 0.1},
    "min_p": {"temperature": 1.5, "min_p": 0.05},
    "k_min_p": {"top_k": 300, "min_p": 0.1},
    "large_k_min_p": {"temperature": 3, "top_k": 1500, "min_p": 0.02},
    **{
        f"{order}_{k}": {"temperature": 2, "top_k": k, "top_p": p, "min_p": 0.07, "order": order}
        for order in ["sequential", "joint", "min_p_first"]
        for k, p in [(0, 0.3), (40, 0.8), (1000, 0.2), (1800, 0.15)]
    },
}


def any_filters():
    return st.fixed_dictionaries(
        {},
        optional={
            "temperature": st.sampled_from([0, 0.01, 100]) | st.floats(0.25, 4),
            "top_k": st.integers(-2, 70) | st.integers(1, 3000) | st.integers(1, 40_000),
            "top_p": st.floats(-0.125, 1.125),
            "min_p": st.floats(-0.125, 1.125) | st.floats(2**-20, 2**-4),
        },
    )


def as_tensors(rows, device):
    """The filters of each row, as one tensor for each filter."""
    return {
        name: torch.tensor([row.get(name, off) for row in rows], device=device)
        for name, off in OFF.items()
    }


# Each of FlashInfer's sampling functions, its arguments, and the filters that they mean.
_BOTH = {"top_k": 12, "top_p": 0.5}
FLASHINFER_CALLS = [
    ("sampling_from_probs", {}, {}),
    ("sampling_from_logits", {}, {}),
    ("top_k_sampling_from_probs", {"top_k": 12}, {"top_k": 12}),
    ("top_p_sampling_from_probs", {"top_p": 0.5}, {"top_p": 0.5}),
    ("min_p_sampling_from_probs", {"min_p": 0.1}, {"min_p": 0.1}),
    *[
        (f"top_k_top_p_sampling_from_{kind}", _BOTH | theirs, _BOTH | ours)
        for kind in ["probs", "logits"]
        for theirs, ours in [({}, {}), ({"filter_apply_order": "joint"}, {"order": "joint"})]
    ],
]
