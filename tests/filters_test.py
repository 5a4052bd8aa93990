"""Each filter and mix keeps the right set, and `sample` draws from it at the right frequencies."""

from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from tests import oracle
from tests.cases import DTYPES, MIXES, any_filters, as_tensors
from tools.bench.rows import PATTERNS, make_logits, make_rows

INF = float("inf")


def draw(row, draws, function=sl.sample, **filters):
    return function(row.expand(draws, -1), **filters, seed=1, offset=2)


def support(row, function=sl.sample, **filters):
    return draw(row, 1500, function, **filters).unique().tolist()


def check_frequencies(row, filters, function=sl.sample):
    draws = 100_000 if row.is_cuda else min(10_000, 3_000_000 // len(row))
    if function is sl.sample:
        filters = {"temperature": 1.0, **filters}
    oracle.assert_follows(draw(row, draws, function, **filters), oracle.Filtered(row, **filters))


def check_kept(logits, filtered, filters):
    kept = filtered > -INF
    oracle.Filtered(logits, **{"temperature": 1.0, **filters}).assert_keeps(kept.cpu().numpy())
    assert torch.equal(filtered[kept].view(torch.uint8), logits[kept].view(torch.uint8))
    assert (filtered[~kept] == -INF).all()


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("pattern", ["softmax", "uniform", "four_values"])
def test_frequencies_from_logits(device, pattern, mix):
    logits = make_logits(pattern, 1, 50_257 if device == "cuda" else 2200, device)[0]
    check_frequencies(logits.bfloat16(), MIXES[mix])


@pytest.mark.parametrize("mix", MIXES)
def test_frequencies_from_probs(device, mix):
    filters = {name: value for name, value in MIXES[mix].items() if name != "temperature"}
    probs = make_rows("zipf", 1, 50_257 if device == "cuda" else 2200, device)[0]
    check_frequencies(probs * 1e20, filters, sl.sample_from_probs)


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gpt2_rows(device, dtype, mix):
    logits = torch.load(Path(__file__).with_name("gpt2_logits.pt")).to(device, dtype)
    for row, filtered in zip(logits, sl.filter_logits(logits, **MIXES[mix]), strict=True):
        check_kept(row, filtered, MIXES[mix])
    if device == "cuda":
        check_frequencies(logits[1], MIXES[mix])


def test_the_kept_set_is_that_of_transformers(device):
    logits, cases = torch.load(Path(__file__).with_name("warper_cases.pt"))
    assert len(cases) == 24
    for filters, expected in cases:
        kept = sl.filter_logits(logits.to(device), **filters).cpu() > -INF
        for row, ours, theirs in zip(logits, kept, expected, strict=True):
            # They may differ only by tokens on the edge of top-p.
            probs = (row.double() / filters["temperature"]).softmax(0)
            assert probs[ours != theirs].sum() <= 2e-5 * ("top_p" in filters), filters


@settings(max_examples=200)
@given(
    pattern=st.sampled_from(sorted(PATTERNS)),
    dtype=st.sampled_from(DTYPES),
    vocabulary=st.integers(1, 70) | st.integers(1, 40_000),
    shift=st.sampled_from([0, 0, -100, 7]),
    rows=st.lists(any_filters(), min_size=1, max_size=4),
    order=st.sampled_from(["sequential", "joint", "min_p_first"]),
    seed=st.integers(0, 2**64 - 1),
)
def test_any_mix_in_one_batch(device, pattern, dtype, vocabulary, shift, rows, order, seed):
    torch.manual_seed(seed)
    logits = (make_logits(pattern, len(rows), vocabulary, device) + shift).to(dtype)
    filters = {**as_tensors(rows, device), "order": order}
    filtered = sl.filter_logits(logits, **filters)
    for row, kept, own in zip(logits, filtered, rows, strict=True):
        check_kept(row, kept, {**own, "order": order})
    for offset in range(3):
        tokens = sl.sample(logits, **filters, seed=seed, offset=offset)
        assert (filtered.gather(1, tokens[:, None]) > -INF).all()


@pytest.mark.parametrize("k", [None, 500, 2000])
def test_sample_draws_the_very_set_that_is_kept(device, k):
    # Near each of these edges, rounding decides on which side a token falls.
    row = torch.full((3000,), -INF, device=device)
    row[::150] = torch.linspace(0, -1, 20)
    for edge in row.softmax(0).cumsum(0)[750::600].tolist():
        for top_p in [edge * (1 + step * 5e-7) for step in range(2, 7 if row.is_cuda else 4)]:
            kept = sl.filter_logits(row, top_k=k, top_p=top_p).isfinite().nonzero()[:, 0]
            assert draw(row, 400, top_k=k, top_p=top_p).unique().tolist() == kept.tolist()


@pytest.mark.parametrize("padding", [0, 3000])
@pytest.mark.parametrize(
    ("probs", "filters", "kept"),
    [
        ([0.4, 0.3, 0.2, 0.1], {"top_k": 2, "top_p": 0.5, "order": "joint"}, 2),
        ([0.4, 0.3, 0.2, 0.1], {"top_k": 2, "top_p": 0.5}, 1),
        ([0.4, 0.3, 0.2, 0.1], {"min_p": 0.6, "top_p": 0.5}, 2),
        ([0.4, 0.3, 0.2, 0.1], {"min_p": 0.6, "top_p": 0.5, "order": "min_p_first"}, 1),
        ([0.4, 0.3, 0.2, 0.1], {"top_p": 0.7}, 2),
        ([0.4, 0.3, 0.2, 0.1], {"min_p": 0.5}, 3),
        ([0.4, 0.3, 0.2, 0.1], {"top_p": 0.9999999}, 4),
        ([0.5, 0.25, 0.125, 0.125], {"top_p": 0.5}, 1),
        ([0.5, 0.25, 0.125, 0.125], {"top_p": 0.875}, 3),
        ([0.25] * 4, {"top_p": 0}, 1),
        ([0.25] * 4, {"top_p": 1e-30}, 1),
        ([0.3, 0.3, 0.2, 0.2], {"min_p": 1}, 2),
    ],
)
def test_worked_examples(device, probs, filters, kept, padding):
    row = torch.tensor(probs + [0] * padding, device=device)
    assert support(row, sl.sample_from_probs, **filters) == [*range(kept)]
    assert support(row.log(), **filters) == [*range(kept)]
    assert sl.filter_logits(row.log(), **filters).isfinite().sum() == kept


@pytest.mark.parametrize("k", [None, 50, 5000])
@pytest.mark.parametrize("dtype", DTYPES)
def test_three_finite_logits(device, dtype, k):
    row = torch.full((6000,), -INF, dtype=dtype, device=device)
    row[[3, 900, 5999]] = -2
    assert support(row, top_k=k) == [3, 900, 5999]
    assert torch.equal(sl.filter_logits(row, top_k=k), row)


@pytest.mark.parametrize("filters", [{"top_k": 1}, {"temperature": 0}])
@pytest.mark.parametrize("dtype", DTYPES)
def test_greedy_takes_the_first_maximum(device, dtype, filters):
    # Few values, so that most rows have several maxima; and both zeros are one value.
    logits = -torch.randint(4000, (64, 20_011), device=device).to(dtype)
    logits[:, ::2] += 0.0
    assert torch.equal(sl.sample(logits, **filters), logits.float().cpu().argmax(1).to(device))


@pytest.mark.parametrize("k", [None, 50])
def test_extreme_temperatures(device, k):
    row = torch.tensor([-INF, 1, 3, 2.5, 3, -INF] + [-INF] * 100, device=device)
    temperatures = torch.tensor([0, -1, 0.7, 1e-30, 1e-45, 1e30, INF], device=device)
    tokens = sl.sample(row.expand(300, 7, -1), temperature=temperatures[None], top_k=k)
    expected = [[2], [2], [1, 2, 3, 4], [2, 4], [2, 4], [1, 2, 3, 4], [1, 2, 3, 4]]
    assert [column.unique().tolist() for column in tokens.T] == expected


@pytest.mark.parametrize("filters", [{}, {"top_k": 50}, {"top_p": 0.6}, {"min_p": 0.3}])
@pytest.mark.parametrize("dtype", DTYPES)
def test_logits_at_the_ends_of_the_range(device, dtype, filters):
    limits = torch.finfo(dtype)
    row = torch.tensor([limits.min] * 200, dtype=dtype, device=device)
    check_frequencies(row, filters)
    row[::3] = limits.max
    check_frequencies(row, filters)
    check_frequencies(row, {**filters, "temperature": limits.max})


@pytest.mark.parametrize("k", [None, 2**22])
def test_top_p_counts_a_tail_of_tiny_weights(device, k):
    logits = torch.full((2**22 + 9,), -33.0, device=device).exp2().log()
    logits[5] = 0
    filters = {"top_k": k, "top_p": 1 - 2.0**-12}
    filtered = sl.filter_logits(logits, **filters)
    check_kept(logits, filtered, filters)
    assert abs(filtered.isfinite().sum() / 2**21 - 1) < 0.02
    if device == "cuda":
        tokens = draw(logits, 100_000, **filters)
        assert 8 <= (tokens != 5).sum() <= 45
        assert filtered[tokens].isfinite().all()


@pytest.mark.parametrize("k", [None, 1000, 151_935])
def test_a_negligible_tail_is_not_drawn(device, k):
    row = torch.full((151_936,), 1e-13, device=device).log()
    row[5] = 0
    assert (draw(row, 10**6 if row.is_cuda and k is None else 30, top_k=k) != 5).sum() <= 2


def test_gradients_flow_to_the_kept_logits(device):
    logits = torch.tensor([[1.0, 3, 2, 0]], device=device, requires_grad=True)
    sl.filter_logits(logits, top_k=2).logsumexp(1).sum().backward()
    expected = torch.tensor([[-INF, 3, 2, -INF]], device=device).softmax(1)
    torch.testing.assert_close(logits.grad, expected)
    primal = logits.detach()
    _, tangent = torch.func.jvp(lambda x: sl.filter_logits(x, top_k=2), (primal,), (primal,))
    assert tangent.tolist() == [[0, 3, 2, 0]]
