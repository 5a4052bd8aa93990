"""Bad arguments are refused before anything is drawn or written, with the cause named."""

import numpy as np
import pytest
import torch

import sortilege as sl


def integers(*shape):
    return torch.ones(shape, dtype=torch.int64)


REFUSED = [
    (TypeError, "probs must be a tensor, got list", lambda: {"probs": [0.5, 0.5]}),
    (TypeError, "probs must be float32.*got torch.int64", lambda: {"probs": integers(3, 8)}),
    (TypeError, "probs must be a dense tensor", lambda: {"probs": torch.eye(3).to_sparse()}),
    (ValueError, r"probs must have shape.*got \[\]", lambda: {"probs": torch.ones(())}),
    (ValueError, r"V >= 1, got \[3, 0\]", lambda: {"probs": torch.ones(3, 0)}),
    (
        ValueError,
        "got 3 of 16777217",
        lambda: {"probs": torch.ones(1).expand(3, 2**24 + 1), "seed": 0, "offset": 0},
    ),
    (TypeError, "top_k must be an int or a tensor, got float", lambda: {"top_k": 0.9}),
    (TypeError, "top_k must be an int or a tensor, got bool", lambda: {"top_k": True}),
    (TypeError, "top_k must hold real numbers", lambda: {"top_k": integers(3).bool()}),
    (ValueError, r"top_k must be 0-d.*\[3\].*got \[4\]", lambda: {"top_k": integers(4)}),
    (ValueError, r"top_k must be 0-d.*got \[3, 8\]", lambda: {"top_k": integers(3, 8)}),
    (ValueError, "top_k must be on .* got meta", lambda: {"top_k": integers(3).to("meta")}),
    (
        ValueError,
        r"top_k must be 0-d.*\[3, 3\].*got \[3\]",
        lambda: {"probs": torch.ones(3, 3, 8), "top_k": integers(3), "out": None},
    ),
    (ValueError, "got only seed", lambda: {"seed": 1}),
    (ValueError, "got only offset", lambda: {"offset": 1}),
    (TypeError, "seed must hold integers", lambda: {"seed": torch.ones(3), "offset": 0}),
    (TypeError, "offset must be an int or a tensor", lambda: {"seed": 1, "offset": 1.0}),
    (
        ValueError,
        "generator must be None",
        lambda: {"seed": 1, "offset": 1, "generator": torch.Generator()},
    ),
    (TypeError, "generator must be a torch.Generator, got int", lambda: {"generator": 42}),
    (TypeError, "invalid_token must be an int, got NoneType", lambda: {"invalid_token": None}),
    (ValueError, "invalid_token must fit int64", lambda: {"invalid_token": 2**63}),
    (TypeError, "out must be torch.int64, got torch.int32", lambda: {"out": integers(3).int()}),
    (ValueError, r"out must have shape \[3\], got \[3, 1\]", lambda: {"out": integers(3, 1)}),
    (ValueError, "out must have memory of its own", lambda: {"out": integers(1).expand(3)}),
    (
        ValueError,
        "out must have memory of its own",
        lambda: {"probs": torch.ones(2, 2, 8), "out": integers(3).unfold(0, 2, 1)},
    ),
]


@pytest.mark.parametrize(("error", "message", "make_arguments"), REFUSED)
def test_refusal(device, error, message, make_arguments):
    with torch.device(device):
        out = torch.full((3,), -7)
        arguments = {"probs": torch.ones(3, 8), "out": out, **make_arguments()}
    expected_random = torch.rand(4, device=device)
    torch.manual_seed(0)
    with pytest.raises(error, match=message):
        sl.sample_from_probs(**arguments)
    assert (out == -7).all()
    assert torch.equal(torch.rand(4, device=device), expected_random)


def test_numpy_integers_are_ints(device):
    probs = torch.rand(5, 100, device=device)
    tokens = sl.sample_from_probs(
        probs, top_k=np.int32(4), seed=np.uint64(2**63), offset=np.int8(1)
    )
    assert torch.equal(tokens, sl.sample_from_probs(probs, top_k=4, seed=2**63, offset=1))


@pytest.mark.gpu
def test_host_tensors_and_generators_are_refused():
    probs = torch.ones(3, 8, device="cuda")
    with pytest.raises(ValueError, match="top_k must be on cuda:0 like the input, got cpu"):
        sl.sample_from_probs(probs, top_k=torch.tensor(2))
    with pytest.raises(ValueError, match="generator must be on cuda:0 like the input, got cpu"):
        sl.sample_from_probs(probs, generator=torch.Generator())
