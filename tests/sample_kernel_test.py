"""The kernel itself: every route and launch shape draws the token that a float64 race draws."""

import enum

import numpy as np
import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from tests import oracle
from tools.bench.rows import PATTERNS, make_rows

pytestmark = pytest.mark.gpu

CLUSTER_SIZES = [2, 4, 8, 16]
SEED, OFFSET = 0x1234_5678_9ABC_DEF0, 0x0FED_CBA9_8765_4321


class Route(enum.IntEnum):
    INVALID = 0
    GATHER = 1
    RADIX_THEN_GATHER = 2
    WHOLE_ROW = 3
    RADIX_THEN_WHOLE_ROW = 4


def launch(probs, ks, blocks):
    """Row i has the seed SEED + i."""
    top_k = torch.tensor(ks, dtype=torch.int32, device="cuda")
    seeds = SEED + torch.arange(len(ks), device="cuda")
    tokens, routes = torch.full_like(seeds, -7), torch.full_like(top_k, -7)
    # compute-sanitizer 13.0 itself fails on a grid of many clusters of 16, whatever the kernel.
    step = 1 if blocks == 16 else len(ks)
    for start in range(0, len(ks), step):
        rows = slice(start, start + step)
        inputs = (probs[rows], top_k[rows], seeds[rows], OFFSET, False, -1)
        _kernels.sample_from_probs(*inputs, tokens[rows], routes[rows], blocks)
    return tokens.tolist(), routes.tolist()


def check_race(probs, ks):
    """Returns the routes at each cluster size."""
    rows = zip(probs.cpu(), ks, strict=True)
    expected = [oracle.race_token(row, k, SEED + i, OFFSET, 0) for i, (row, k) in enumerate(rows)]
    routes = {}
    for blocks in CLUSTER_SIZES:
        tokens, routes[blocks] = launch(probs, ks, blocks)
        assert tokens == expected, f"clusters of {blocks}, routes {routes[blocks]}"
    return routes


@pytest.mark.parametrize("vocabulary", [1, 2, 5, 63, 1025, 3073, 8191, 50_257, 151_936])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_tokens_are_the_race_winners(pattern, vocabulary):
    ks = [0, 1, 2, 32, 33, 64, 65, 257, 513, 1000, 1024, 1025, vocabulary // 2, vocabulary - 1]
    check_race(make_rows(pattern, len(ks), vocabulary, "cuda"), ks)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("pattern", ["softmax", "uniform", "four_values"])
def test_16_bit_tokens_are_the_race_winners(pattern, dtype):
    ks = [0, 1, 50, 1000, 1025, 30_000, 50_256]
    check_race(make_rows(pattern, len(ks), 50_257, "cuda").to(dtype), ks)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("pattern", "k", "route"),
    [
        ("softmax", 50, Route.GATHER),
        ("softmax", 1024, Route.GATHER),
        ("sparse", 100, Route.GATHER),
        ("all_equal", 50, Route.RADIX_THEN_GATHER),
        ("one_block", 1000, Route.RADIX_THEN_GATHER),
        ("softmax", 0, Route.WHOLE_ROW),
        ("softmax", 1025, Route.RADIX_THEN_WHOLE_ROW),
        ("all_equal", 70_000, Route.RADIX_THEN_WHOLE_ROW),
        ("sparse", 70_000, Route.RADIX_THEN_WHOLE_ROW),
    ],
)
def test_each_route_is_reached(pattern, k, route):
    probs = make_rows(pattern, 1, 70_001, "cuda")
    assert check_race(probs, [k]) == {blocks: [route] for blocks in CLUSTER_SIZES}


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [0, 50, 1000, 1025])
def test_invalid_rows_leave_each_route(k):
    probs = make_rows("softmax", 1, 70_001, "cuda")
    probs[0, -1] = float("nan")
    for blocks in CLUSTER_SIZES:
        assert launch(probs, [k], blocks) == ([-1], [Route.INVALID])


@pytest.mark.sanitize
@pytest.mark.parametrize(("ties", "route"), [(3072, Route.GATHER), (3073, Route.RADIX_THEN_GATHER)])
def test_candidates_fill_the_leader_exactly(ties, route):
    # Few enough chunks that no block gives up on its list, so it is the leader that overflows.
    probs = torch.zeros(1, 20_000, device="cuda")
    probs[0, 4000 : 4000 + ties] = 1
    assert check_race(probs, [50]) == {blocks: [route] for blocks in CLUSTER_SIZES}


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("k", "hot"), [(0, -1), (3, 0), (1025, -1)])
def test_winners_in_the_unaligned_edges(k, hot, dtype):
    probs = (make_rows("uniform", 1, 2003, "cuda") * 1e-6).to(dtype)[:, 1:]
    probs[0, hot] = 1
    check_race(probs, [k])


@pytest.mark.sanitize
@pytest.mark.parametrize("pattern", ["softmax", "four_values"])
def test_rows_too_long_to_remember(pattern):
    # Past 40 steps for the two smallest clusters, and within them for the others.
    check_race(make_rows(pattern, 2, 40 * 8192 + 8, "cuda"), [50, 1000])


@pytest.mark.parametrize("pattern", ["softmax", "floor_with_peak", "four_values"])
def test_the_largest_vocabulary(pattern):
    check_race(make_rows(pattern, 2, 2**24, "cuda"), [50, 2**23])


@pytest.mark.parametrize("rows", [5, 12, 24, 64, 300])
def test_planned_launches_with_a_shared_seed(rows):
    probs = make_rows("zipf", rows, 129_280, "cuda")
    ks = [[50, 1000, 0, 3000][i % 4] for i in range(rows)]
    top_k = torch.tensor(ks, device="cuda")
    tokens = sl.sample_from_probs(probs, top_k=top_k, seed=SEED, offset=OFFSET).tolist()
    for i in {*range(4), *range(rows - 4, rows)}:
        assert tokens[i] == oracle.race_token(probs[i], ks[i], SEED, OFFSET, i)


def test_pivots_that_all_fail():
    # Each pivot is one of the 32 largest groups, so none has 50 groups at or above it.
    probs = make_rows("uniform", 1, 70_000, "cuda")
    probs[0, :512:16] += 1
    assert check_race(probs, [50]) == {blocks: [Route.GATHER] for blocks in CLUSTER_SIZES}


# (heat, number, offset) at which SEED's uniform is within 2^-26 of 0, or of 1.
EXTREME_WORDS = [(1, 0, 6195262), (1, 0, 146668284), (2, 0, 64520420), (2, 0, 66249318)]


@pytest.mark.parametrize(("heat", "number", "offset"), EXTREME_WORDS)
@pytest.mark.parametrize("hot", [0, 1, 998])
def test_extreme_random_words_never_draw_a_zero(heat, number, offset, hot):
    (uniform,) = oracle.race_uniforms(SEED, offset, 0, heat, np.array([number]))
    assert min(uniform, 1 - uniform) < 2**-26
    probs = torch.zeros(1000, device="cuda")
    probs[hot] = 1e-30
    for k in [None, 50]:
        assert sl.sample_from_probs(probs, top_k=k, seed=SEED, offset=offset) == hot


@pytest.mark.parametrize("vocabulary", [151_936, 300_000])
def test_a_seeded_call_is_one_launch_with_no_scratch(vocabulary):
    probs = make_rows("softmax", 8, vocabulary, "cuda")
    top_k = torch.tensor([0, 1, 50, 5000] * 2, dtype=torch.int32, device="cuda")
    seeds, out = torch.arange(16, device="cuda").view(2, 8)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        sl.sample_from_probs(probs, top_k=top_k, seed=seeds, offset=4, out=out)
        torch.cuda.synchronize()
    kernels = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert len(kernels) == 1
    assert "SampleKernel" in kernels[0]
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
