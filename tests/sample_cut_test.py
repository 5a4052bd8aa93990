"""The sampler's kernel finds exactly where top-k and top-p cut, by each of its ways."""

import math

import numpy as np
import pytest
import torch

import sortilege as sl
from tests import oracle
from tests.cases import DTYPES
from tests.sample_launches import (
    ROUTE_BITS,
    SMALL_BLOCK,
    Detour,
    check_mixes,
    detours,
    launch,
)

pytestmark = pytest.mark.gpu


def check_scores_of_every_token(logits, **filters):
    """Each token is scored in a row of its own, and each row also draws."""
    count = len(logits)
    kept = oracle.Filtered(logits, temperature=1.0, **filters).kept
    rows = logits.expand(count, -1)
    logprobs = sl.logprobs(rows, torch.arange(count, device="cuda"), **filters).logprob
    assert np.array_equal(logprobs.isfinite().cpu(), kept)
    assert np.array_equal(sl.filter_logits(logits, **filters).isfinite().cpu(), kept)
    assert logprobs.double().exp().sum().item() == pytest.approx(1, abs=1e-6)

    drawn = sl.sample_with_logprobs(rows, **filters, seed=1, offset=2)
    assert torch.equal(drawn.token, sl.sample(rows, **filters, seed=1, offset=2))
    assert torch.equal(drawn.logprob, logprobs[drawn.token])


@pytest.mark.parametrize("lowest", [0, 1, -4])
@pytest.mark.parametrize(("top_p", "has_surplus"), [(0.3, True), (0.5004, False), (0.9, True)])
def test_scores_where_top_p_cuts_through_ties(top_p, has_surplus, lowest):
    logits = (torch.arange(3000, device="cuda") % 3 + lowest).bfloat16()
    check_scores_of_every_token(logits, top_p=top_p)
    if lowest == 0:
        taken = detours(logits[None], [{"top_p": top_p}], "score")[0]
        assert bool(taken & Detour.SURPLUS_TIES_AT_CUT) == has_surplus


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "filters",
    [
        {"top_k": 700},
        {"top_k": 700, "top_p": 0.31},  # Top-p cuts through other ties,
        {"top_k": 700, "top_p": 0.97},  # through the same ones,
        {"top_k": 700, "top_p": 0.9, "order": "joint"},  # or not at all.
        {"top_k": 700, "top_p": 0.31, "min_p": 0.5},
        {"top_k": 700, "top_p": 0.31, "min_p": 0.5, "order": "min_p_first"},
    ],
)
def test_scores_where_a_large_k_cuts_through_ties(filters, dtype):
    logits = (torch.arange(3000, device="cuda") % 6).to(dtype)
    check_scores_of_every_token(logits, **filters)
    order = filters.get("order", "sequential")
    for task, settles in [("filter", True), ("score", False)]:
        taken = launch(logits[None], [filters], 2, order, task, ~ROUTE_BITS)[-1][0]
        assert bool(taken & Detour.SETTLE_TIES) == settles


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "vocabulary", "mean", "is_tallied"),
    [
        (torch.bfloat16, 20_001, 0, True),
        (torch.bfloat16, 20_001, -60, True),
        (torch.float16, 20_001, 100, True),
        (torch.float16, 20_001, 0, False),  # It has more levels than there are bins.
        (torch.bfloat16, 900, 10, False),  # A piece would fall in several bins.
        (torch.float32, 20_001, 0, False),
    ],
)
def test_a_nucleus_of_few_levels_is_tallied(dtype, vocabulary, mean, is_tallied):
    quantiles = torch.special.ndtri((torch.randperm(vocabulary, device="cuda") + 0.5) / vocabulary)
    logits = (3 * quantiles + mean).to(dtype)[None]
    check_mixes(logits, [{"top_p": 0.9}], "sequential", sizes=[SMALL_BLOCK, 1, 3])
    assert bool(detours(logits, [{"top_p": 0.9}], "score")[0] & Detour.TALLY) == is_tallied


@pytest.mark.sanitize
@pytest.mark.parametrize("top_p", [0.2, 0.5, 0.9])
def test_levels_of_both_signs_are_not_tallied_together(top_p):
    # A window this close to zero has few enough levels. Top-p cuts above, at and below the zeros.
    bits = torch.tensor([2, 0, -0x8000, 2 - 0x8000], dtype=torch.int16, device="cuda")
    logits = bits.repeat(4000).view(torch.bfloat16)[None]  # Too short for a shortlist.
    rows = [{"top_p": top_p, "temperature": 1e-38}]
    check_mixes(logits, rows, "sequential", sizes=[2])
    assert bool(detours(logits, rows, "score")[0] & Detour.NO_TALLY_ACROSS_ZERO) == (top_p > 0.2)


@pytest.mark.parametrize(("levels", "is_tallied"), [(2, False), (4, True)])
def test_a_tally_has_at_most_256_stretches(levels, is_tallied):
    # The bins are shared out among the levels, and min-p leaves the window only these.
    logits = (140 + torch.arange(600_000, device="cuda") % levels).bfloat16()[None]
    rows = [{"top_p": 0.999, "min_p": math.exp(0.5 - levels)}]
    check_mixes(logits, rows, "sequential", sizes=[2, 8])
    taken = detours(logits, rows, "score")[0] & (Detour.TALLY | Detour.NO_TALLY_OF_MANY_STRETCHES)
    assert taken == (Detour.TALLY if is_tallied else Detour.NO_TALLY_OF_MANY_STRETCHES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cut_through_ties_reads_only_their_part_of_the_row(dtype):
    logits = (torch.arange(100_000, device="cuda") % 3).to(dtype)[None]
    check_mixes(logits, [{"top_p": 0.3}], "sequential")
    assert detours(logits, [{"top_p": 0.3}], "filter")[0] & Detour.SIEVE_AMONG_TIES


@pytest.mark.parametrize("vocabulary", [50_257, 700_001])
@pytest.mark.parametrize("mean", [20, -20])
def test_a_tally_of_a_wider_window_leaves_out_the_first(mean, vocabulary):
    logits = (torch.rand(2, vocabulary, device="cuda") + mean).bfloat16()
    logits[:, 7] = mean + 11
    rows = [{"top_p": 0.6}, {"top_p": 0.9}]
    check_mixes(logits, rows, "sequential")
    assert detours(logits, rows, "score")[0] & Detour.WIDER_NUCLEUS_WINDOW
    assert detours(logits, rows, "score")[0] & Detour.TALLY


def test_a_nucleus_wider_than_the_first_guess():
    # The tail is flat, so the last kept token is as light as the mean dropped one.
    logits = torch.zeros(4, 30_000, device="cuda")
    logits[:, 7] = 9
    check_mixes(logits, [{"top_p": p} for p in [0.3, 0.9, 0.999, 0.9999999]], "joint")
    assert detours(logits[:1], [{"top_p": 0.3}], "filter")[0] & Detour.WIDER_NUCLEUS_WINDOW


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("vocabulary", [2, 33, 128, 129])
def test_a_tiny_row_is_cut_pairwise(vocabulary, dtype):
    rows = [{"top_p": p} for p in [0.0, 0.5, 0.99]] + [{"top_p": 0.9, "min_p": 0.3}]
    logits = (2 * torch.randn(len(rows), vocabulary, device="cuda")).to(dtype)
    logits[1, 1::3] = -torch.inf
    check_mixes(logits, rows, "sequential", sizes=[SMALL_BLOCK, 1])
    taken = detours(logits, rows, "score", SMALL_BLOCK)[1]
    assert bool(taken & Detour.PAIRWISE_CUT) == (vocabulary <= 128)


@pytest.mark.parametrize("order", ["sequential", "joint", "min_p_first"])
@pytest.mark.parametrize("top_p", [0.3, 0.9, 0.9999])
@pytest.mark.parametrize("min_p", [0.0, 0.2])
def test_scores_of_a_tiny_row_of_ties(min_p, top_p, order):
    # Min-p drops the lowest ties, so that the others may fall short of top-p's goal.
    logits = (torch.arange(101, device="cuda") % 3).half()
    check_scores_of_every_token(logits, top_p=top_p, min_p=min_p, order=order)
    if order == "sequential":
        taken = detours(logits[None], [{"top_p": top_p, "min_p": min_p}], "score", SMALL_BLOCK)[0]
        falls_short = min_p > 0 and top_p == 0.9999
        assert bool(taken & Detour.PAIRWISE_CUT) != falls_short


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("vocabulary", [9, 129, 512, 513])
def test_a_small_block_sieves_short_rows_as_others_do(vocabulary, dtype):
    rows = [{"min_p": 0.01}, {"min_p": 0.5}, {"top_p": 0.9}, {"top_p": 0.99, "min_p": 0.1}]
    logits = (2 * torch.randn(len(rows), vocabulary, device="cuda")).round(decimals=1).to(dtype)
    logits[:, 1::5] = -torch.inf
    logits[:, -1] = logits.amax(-1)
    check_mixes(logits, rows, "sequential", sizes=[SMALL_BLOCK, 1])


SHORTLIST_WAYS = Detour.SHORTLIST | Detour.SHORTLIST_OVERFLOW | Detour.CUT_ABOVE_SHORTLIST


def ways_to_the_cut(logits, filters, blocks=2):
    taken = detours(logits, [filters], "score", blocks)[0]
    return taken & (SHORTLIST_WAYS | Detour.WIDER_NUCLEUS_WINDOW)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("vocabulary", [10_001, 50_257, 400_003])
@pytest.mark.parametrize("deviation", [0.3, 3])
def test_flat_rows_at_any_top_p(deviation, vocabulary, dtype):
    rows = [{"top_p": p} for p in [0.3, 0.8, 0.9, 0.99, 0.999, 0.99999]]
    rows += [{"top_p": 0.99, "min_p": p} for p in [1e-9, 1e-5, 1e-4, 0.2]]
    rows += [{"top_p": 0.95, "temperature": 2.5}]
    logits = deviation * torch.randn(len(rows), vocabulary, device="cuda")
    check_mixes(logits.to(dtype), rows, "sequential")


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("row_bytes", "blocks"), [(9_000, SMALL_BLOCK), (80_000, 3)])
def test_a_flat_row_is_cut_within_its_shortlist(row_bytes, blocks, dtype):
    vocabulary = row_bytes // dtype.itemsize + 1
    # This cut lies near zero, where even bfloat16 has too many levels for a tally.
    logits = (3 * torch.randn(1, vocabulary, device="cuda") - 2).to(dtype)
    check_mixes(logits, [{"top_p": 0.99}], "sequential", sizes=[blocks])
    assert ways_to_the_cut(logits, {"top_p": 0.99}, blocks) == Detour.SHORTLIST


@pytest.mark.sanitize
def test_a_tally_takes_the_place_of_a_shortlist_that_overflows():
    # The whole nucleus has too many levels for a tally, but the part near the cut has not.
    logits = (3 * torch.randn(1, 20_001, device="cuda") + 3).half()
    rows = [{"top_p": 0.99}]
    check_mixes(logits, rows, "sequential", sizes=[SMALL_BLOCK])
    ways = Detour.SHORTLIST_OVERFLOW | Detour.TALLY
    assert detours(logits, rows, "score", SMALL_BLOCK)[0] & ways == ways


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("share", "way"), [(0.4, 0), (0.6, Detour.SHORTLIST)])
def test_a_row_is_flat_if_half_of_it_is(share, way, dtype):
    logits = 3 * torch.randn(1, 65_536, device="cuda")
    logits[:, int(share * 65_536) :] -= 20
    logits = logits.to(dtype)
    check_mixes(logits, [{"top_p": 0.9}], "sequential", sizes=[1, 2, 8])
    assert ways_to_the_cut(logits, {"top_p": 0.9}) & SHORTLIST_WAYS == way


def test_a_peaked_row_needs_no_shortlist():
    logits = torch.randn(1, 40_000, device="cuda")
    logits[0, :50] += 12
    assert ways_to_the_cut(logits, {"top_p": 0.9}) == 0


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("is_lighter", "way"),
    [(True, Detour.SHORTLIST | Detour.WIDER_NUCLEUS_WINDOW), (False, Detour.CUT_ABOVE_SHORTLIST)],
)
def test_a_sample_that_misleads(is_lighter, way):
    # Each of 512 threads samples the first 8 of its 64 tokens. Lighter ones put the cut too high.
    logits = 3 * torch.randn(512, 64, device="cuda")
    logits[:, :8] = -torch.inf if is_lighter else logits[:, :8].clamp(1, 3)
    logits[::2, :8] = 3 * torch.randn(256, 8, device="cuda")
    logits = logits.view(1, -1)
    check_mixes(logits, [{"top_p": 0.98}], "sequential", sizes=[2, 4])
    assert ways_to_the_cut(logits, {"top_p": 0.98}) == way


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("ties", "way"), [(2816, Detour.SHORTLIST), (2817, Detour.SHORTLIST_OVERFLOW)]
)
def test_ties_fill_a_shortlist_exactly(ties, way):
    logits = torch.full((1, 40_000), -torch.inf, device="cuda")
    logits[0, 1 + torch.randperm(39_999)[:ties]] = 0
    logits[0, 0] = 1
    check_mixes(logits, [{"top_p": 0.5}], "sequential", sizes=[1, 2])
    assert ways_to_the_cut(logits, {"top_p": 0.5}, blocks=1) == way
