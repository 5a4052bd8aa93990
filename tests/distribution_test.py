"""The tokens have exactly the top-k support, and the right frequencies on it."""

from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from tests import oracle
from tests.cases import DTYPES
from tools.bench.rows import PATTERNS, make_rows


def draw(row, k, draws):
    return sl.sample_from_probs(row.expand(draws, -1), top_k=k, seed=1, offset=2)


def check_distribution(row, k):
    draws = 150_000 if row.is_cuda else min(20_000, 12_000_000 // len(row))
    oracle.assert_follows(draw(row, k, draws), oracle.Filtered(row, top_k=k))


@pytest.mark.parametrize("k", [None, 1, 50, 1000, 1025])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_synthetic_rows(device, pattern, k):
    check_distribution(make_rows(pattern, 1, 151_936 if device == "cuda" else 1500, device)[0], k)


@pytest.mark.parametrize("k", [None, 2, 50, 1000, 5000])
@pytest.mark.parametrize("position", range(6))
def test_gpt2_rows(device, position, k):
    logits = torch.load(Path(__file__).with_name("gpt2_logits.pt"))
    check_distribution(logits[position].to(device).softmax(-1), k)


@pytest.mark.parametrize("k", [None, 7, 1100])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes(device, dtype, k):
    check_distribution(make_rows("uniform", 1, 3001, device)[0].to(dtype), k)


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("end", ["subnormal", "largest"])
def test_ends_of_the_range(device, dtype, end, k):
    limits = torch.finfo(dtype)
    unit = limits.max / 4 if end == "largest" else limits.smallest_normal * limits.eps
    row = torch.tensor([4, 1, 4, 2, 3, 0, 1, 1] * 40, dtype=torch.float64) * unit
    check_distribution(row.to(device, dtype), k)


@settings(max_examples=150)
@given(
    pattern=st.sampled_from(sorted(PATTERNS)),
    vocabulary=st.integers(1, 70) | st.integers(1, 40_000),
    ks=st.lists(st.integers(-2, 70) | st.integers(1, 40_000), min_size=1, max_size=4),
    seed=st.integers(0, 2**64 - 1),
)
def test_any_mix_of_k_draws_kept_tokens(device, pattern, vocabulary, ks, seed):
    torch.manual_seed(seed)
    probs = make_rows(pattern, len(ks), vocabulary, device)
    top_k = torch.tensor(ks, device=device, dtype=torch.int32)
    tokens = sl.sample_from_probs(probs.expand(4, -1, -1), top_k=top_k[None], seed=seed, offset=0)
    for row, k, drawn in zip(probs, ks, tokens.T.cpu().numpy(), strict=True):
        assert (drawn >= 0).all()
        assert oracle.Filtered(row, top_k=k).kept[drawn].all()


def test_fewer_possible_tokens_than_k(device):
    row = torch.zeros(20_000, device=device)
    row[[3, 9000, 19_999]] = torch.tensor([0.2, 0.3, 0.5], device=device)
    check_distribution(row, 50)
    check_distribution(row, 5000)


@pytest.mark.parametrize("k", [2**30, 2**70, 0, -1, 151_936, 151_935, 1])
def test_one_hot_row(device, k):
    hot = torch.tensor([0, 77_777, 151_935], device=device)
    probs = torch.nn.functional.one_hot(hot, 151_936).float()
    assert torch.equal(sl.sample_from_probs(probs, top_k=k), hot)


def test_equal_maxima_keep_the_lower_index(device):
    row = make_rows("uniform", 1, 50_257, device)[0]
    row[[40_001, 123]] = 2
    assert draw(row, 1, 50).tolist() == [123] * 50


def test_equal_values_keep_the_first_k(device):
    assert draw(torch.ones(8000, device=device), 50, 1500).unique().tolist() == list(range(50))


@pytest.mark.parametrize("k", [50, 1024, 1025, 4999])
def test_values_that_share_their_top_bits(device, k):
    row = (torch.arange(5000, device=device, dtype=torch.int32) + 0x3E800000).view(torch.float32)
    check_distribution(row, k)


@pytest.mark.parametrize("k", [None, 1000, 151_935])
def test_a_negligible_tail_is_not_drawn(device, k):
    row = torch.full((151_936,), 1e-13, device=device)
    row[5] = 1
    assert (draw(row, k, 10**6 if row.is_cuda else 30) != 5).sum() <= 2


@pytest.mark.gpu
def test_a_long_tail_of_tiny_weights_has_its_share():
    row = torch.full((2**22,), 2.0**-33, device="cuda")
    row[0] = 1
    draws = 200_000
    expected = draws * 2.0**-11
    assert abs((draw(row, None, draws) != 0).sum() - expected) < 4 * expected**0.5


def test_a_fractional_k_rounds_up(device):
    row = torch.tensor([0.4, 0.3, 0.2, 0.1], device=device)
    for k, kept in [(0.5, 1), (2.0, 2), (2.5, 3), (float("inf"), 4), (-float("inf"), 4)]:
        assert draw(row, torch.tensor(k, device=device), 500).unique().tolist() == [*range(kept)]
