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
    (
        TypeError,
        "out must be torch.int64 or torch.int32, got torch.int16",
        lambda: {"out": integers(3).short()},
    ),
    (
        ValueError,
        "invalid_token must fit int32 like out, got 2147483648",
        lambda: {"out": integers(3).int(), "invalid_token": 2**31},
    ),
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


NAN = float("nan")

REFUSED_FILTERS = [
    (TypeError, "logits must be float32.*got torch.int64", lambda: {"logits": integers(3, 8)}),
    (ValueError, "logits must have at most", lambda: {"logits": torch.ones(1).expand(3, 2**25)}),
    (ValueError, "temperature must be at least 0, got -0.5", lambda: {"temperature": -0.5}),
    (ValueError, "temperature must be at least 0, got nan", lambda: {"temperature": NAN}),
    (ValueError, "top_p must be at least 0, got -1", lambda: {"top_p": -1}),
    (ValueError, "top_p must be at least 0, got nan", lambda: {"top_p": NAN}),
    (ValueError, "min_p must be at most 1, got 5", lambda: {"min_p": 5}),
    (ValueError, "min_p must be at most 1, got nan", lambda: {"min_p": NAN}),
    (TypeError, "top_p must be a number or a tensor, got str", lambda: {"top_p": "0.9"}),
    (TypeError, "min_p must be a number or a tensor, got bool", lambda: {"min_p": False}),
    (ValueError, r"temperature must be 0-d.*got \[8\]", lambda: {"temperature": torch.ones(8)}),
    (
        ValueError,
        r"top_p must be 0-d.*\[3, 3\].*got \[3\]",
        lambda: {"logits": torch.ones(3, 3, 8), "top_p": torch.ones(3)},
    ),
    (ValueError, "order must be one of sequential, joint, min_p_first", lambda: {"order": "hf"}),
]


@pytest.mark.parametrize(("error", "message", "make_arguments"), REFUSED_FILTERS)
@pytest.mark.parametrize("name", ["sample", "sample_with_logprobs", "logprobs", "filter_logits"])
def test_refused_filters(device, name, error, message, make_arguments):
    with torch.device(device):
        arguments = {"logits": torch.ones(3, 8), **make_arguments()}
        arguments |= {"tokens": integers(3)} if name == "logprobs" else {}
    with pytest.raises(error, match=message):
        getattr(sl, name)(**arguments)


def test_refused_tokens_and_outputs(device):
    with torch.device(device):
        logits = torch.ones(3, 8)
        with pytest.raises(TypeError, match=r"tokens must hold integers, got torch.float32"):
            sl.logprobs(logits, torch.ones(3))
        with pytest.raises(TypeError, match="tokens must be a tensor, got int"):
            sl.logprobs(logits, 2)
        with pytest.raises(ValueError, match=r"tokens must be 0-d.*got \[3, 2\]"):
            sl.logprobs(logits, integers(3, 2))
        with pytest.raises(
            TypeError, match=r"out must be torch.float32 like the result, got torch.float16"
        ):
            sl.filter_logits(logits, out=logits.half())
        with pytest.raises(ValueError, match="out must be None when it or logits needs a gradient"):
            sl.filter_logits(logits.clone().requires_grad_(), out=logits)


def test_any_real_number_is_a_float(device):
    logits = torch.randn(5, 100, device=device)
    expected = sl.filter_logits(logits, temperature=2.0, top_p=0.5)
    for temperature in [2, np.float32(2), np.int8(2), torch.tensor(2, device=device)]:
        ours = sl.filter_logits(logits, temperature=temperature, top_p=np.float64(0.5), min_p=-1)
        assert torch.equal(ours, expected)
    assert torch.equal(sl.filter_logits(logits, temperature=None, top_p=1e300), logits)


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
