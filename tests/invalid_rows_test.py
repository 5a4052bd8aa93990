"""A bad row yields `invalid_token`, and disturbs no other."""

import pytest
import torch

import sortilege as sl
from tests.cases import DTYPES, MIXES, OFF, as_tensors
from tools.bench.rows import make_rows

NAN, INF = float("nan"), float("inf")
KS = [None, 1, 50, 2000]


@pytest.mark.parametrize("k", KS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("poison", [NAN, -NAN, INF, -INF, -1e-7])
def test_one_bad_value_in_any_column(device, poison, dtype, k):
    vocabulary = 9001  # Odd, so that rows start at every alignment.
    columns = [0, 1, 2, 7, 4097, vocabulary - 8, vocabulary - 2, vocabulary - 1]
    probs = make_rows("uniform", 3 * len(columns), vocabulary, device).to(dtype)
    expected = sl.sample_from_probs(probs, top_k=k, seed=5, offset=0)
    assert (expected >= 0).all()

    probs[range(0, len(probs), 3), columns] = torch.tensor(poison, dtype=dtype, device=device)
    expected[::3] = -1
    assert torch.equal(sl.sample_from_probs(probs, top_k=k, seed=5, offset=0), expected)


@pytest.mark.parametrize("k", KS)
@pytest.mark.parametrize("fill", [0.0, -0.0, NAN, -1.0])
@pytest.mark.parametrize("invalid_token", [-1, 2, 2**40])
def test_a_whole_bad_row(device, fill, k, invalid_token):
    probs = torch.zeros(2, 5000, device=device)
    probs[0] = fill
    probs[1, 9] = 1
    tokens = sl.sample_from_probs(probs, top_k=k, invalid_token=invalid_token)
    assert tokens.tolist() == [invalid_token, 9]


@pytest.mark.parametrize("k", KS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_negative_zero_is_zero(device, dtype, k):
    probs = torch.full((8, 5001), -0.0, dtype=dtype, device=device)
    probs[:, 4321] = 0.5
    assert sl.sample_from_probs(probs, top_k=k).tolist() == [4321] * 8


def test_a_nan_k(device):
    probs = torch.eye(3, device=device)
    top_k = torch.tensor([1, NAN, 0], device=device)
    assert sl.sample_from_probs(probs, top_k=top_k).tolist() == [0, -1, 2]


def assert_invalid_rows(logits, filters, bad, expected):
    """`expected` is what the other rows draw."""
    drawn = sl.sample_with_logprobs(logits, **filters, seed=5, offset=0, invalid_token=-9)
    assert torch.equal(drawn.token, expected.masked_fill(bad, -9))
    assert torch.equal(
        sl.sample(logits, **filters, seed=5, offset=0), expected.masked_fill(bad, -1)
    )
    for scores in [*drawn[1:], *sl.logprobs(logits, expected, **filters)]:
        assert torch.equal(scores.isnan(), bad)
    assert torch.equal(sl.filter_logits(logits, **filters).isnan(), bad[:, None].expand_as(logits))


@pytest.mark.parametrize("mix", ["none", "greedy", "k", "p", "min_p", "joint_40", "joint_1800"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("poison", [NAN, -NAN, INF, None])
def test_bad_logits(device, poison, dtype, mix):
    vocabulary = 9001
    columns = [0, 1, 2, 7, 4097, vocabulary - 8, vocabulary - 2, vocabulary - 1]
    logits = torch.randn(3 * len(columns), vocabulary, dtype=dtype, device=device)
    expected = sl.sample(logits, **MIXES[mix], seed=5, offset=0)
    if poison is None:
        logits[::3] = -INF
    else:
        logits[range(0, len(logits), 3), columns] = torch.tensor(poison, dtype=dtype, device=device)
    bad = torch.arange(len(logits), device=device) % 3 == 0
    assert_invalid_rows(logits, MIXES[mix], bad, expected)


@pytest.mark.parametrize("mix", ["none", "greedy", "k", "p", "joint_1000"])
@pytest.mark.parametrize("name", OFF)
def test_a_nan_filter(device, name, mix):
    logits = torch.randn(3, 3000, device=device)
    filters = {key: value.float() for key, value in as_tensors([MIXES[mix]] * 3, device).items()}
    expected = sl.sample(logits, **filters, seed=5, offset=0)
    filters[name][1] = NAN
    assert_invalid_rows(logits, filters, filters[name].isnan(), expected)
