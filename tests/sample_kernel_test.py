"""The kernel itself: every route and launch shape draws the token that a float64 race draws."""

import enum
import math

import numpy as np
import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from sortilege._sampling_types import ORDERS, Draw, Filters, Scores
from tests import oracle
from tests.cases import DTYPES, MIXES, as_tensors
from tools.bench.rows import PATTERNS, make_logits, make_rows

pytestmark = pytest.mark.gpu

CLUSTER_SIZES = [1, 2, 3, 4, 8, 16]
MAX_LONE_ROW_BYTES = 320 * 1024
SEED, OFFSET = 0x1234_5678_9ABC_DEF0, 0x0FED_CBA9_8765_4321


class Route(enum.IntEnum):
    INVALID = 0
    GREEDY = 1
    GATHER = 2
    RADIX_THEN_GATHER = 3
    FIRST_DRAW = 4
    SIEVE = 5
    LATER_ROUND = 6
    TOO_CLOSE_TO_CALL = 7


class Detour(enum.IntFlag):
    GATHER_FROM_SURVEY = 1 << 8
    SORT_FOUR_TO_A_LANE = 1 << 9
    DECIDE_AMONG_MANY = 1 << 10
    MIN_P_KEEPS_MANY = 1 << 11
    WIDER_NUCLEUS_WINDOW = 1 << 12
    SURPLUS_TIES_AT_CUT = 1 << 13
    SETTLE_TIES = 1 << 14
    TALLY = 1 << 15
    NO_TALLY_ACROSS_ZERO = 1 << 16
    NO_TALLY_OF_MANY_STRETCHES = 1 << 17
    SIEVE_AMONG_TIES = 1 << 18
    BOUND_IN_LATER_PASS = 1 << 19


ROUTE_BITS = 0xFF


def launch(values, rows, blocks, order=None, task="sample", bits=ROUTE_BITS):
    """Returns the task's outputs, then the routes. Given an order, the values are logits.

    `rows` has the filters of each row, and row i has the seed SEED + i.
    """
    filters = as_tensors(rows, "cuda")
    seeds = SEED + torch.arange(len(rows), device="cuda")
    tokens, routes = torch.full_like(seeds, -7), torch.zeros_like(seeds).int()
    scores, filtered = torch.zeros(2, len(rows), device="cuda"), values.clone()
    # compute-sanitizer 13.0 itself fails on a grid of many clusters of 16, whatever the kernel.
    step = 1 if blocks == 16 else len(rows)
    for part in [slice(start, start + step) for start in range(0, len(rows), step)]:
        _kernels.run_sampler(
            (filtered if task == "filter" else values)[part],
            order is not None,
            Filters(*[value[part] for value in filters.values()], ORDERS.index(order or ORDERS[0])),
            None if task == "filter" else Draw(seeds[part], OFFSET, False, -1, tokens[part]),
            Scores(0, *scores[:, part]) if task == "score" else None,
            filtered[part] if task == "filter" else None,
            routes[part],
            blocks,
        )
    routes &= bits
    if task == "filter":
        return filtered, routes.tolist()
    return (tokens.tolist(), *([scores] if task == "score" else []), routes.tolist())


def detours(logits, rows, task="sample", blocks=2):
    return launch(logits, rows, blocks, "sequential", task, ~ROUTE_BITS)[-1]


def check_mixes(values, rows, order=None, sizes=CLUSTER_SIZES):
    """Returns the routes of a plain draw at each cluster size."""
    temperature = {} if order is None else {"temperature": 1.0}
    expected = [
        oracle.Filtered(row, **{**temperature, **own, "order": order})
        for row, own in zip(values.cpu(), rows, strict=True)
    ]
    winners = [oracle.race_token(row, SEED + i, OFFSET, 0) for i, row in enumerate(expected)]
    routes, described = {}, []
    for blocks in sizes:
        if blocks == 1 and values[0].nbytes > MAX_LONE_ROW_BYTES:
            continue
        tokens, routes[blocks] = launch(values, rows, blocks, order)
        assert tokens == winners, f"clusters of {blocks}, routes {routes[blocks]}"
        if order is not None:
            tokens, scores, _ = launch(values, rows, blocks, order, "score")
            assert tokens == winners, f"clusters of {blocks}, with scores"
            described.append((scores, launch(values, rows, blocks, order, "filter")[0]))
            assert all(map(torch.equal, described[0], described[-1])), f"clusters of {blocks}"
    if described:
        for row, kept in zip(expected, described[0][1].isfinite().cpu().numpy(), strict=True):
            row.assert_keeps(kept)
    return routes


def check_race(probs, ks, sizes=CLUSTER_SIZES):
    return check_mixes(probs, [{"top_k": k} for k in ks], sizes=sizes)


def mixes_in(order):
    return [own for own in MIXES.values() if own.get("order", "sequential") == order]


@pytest.mark.parametrize("vocabulary", [3, 1030, 50_257, 151_936])
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("order", ORDERS)
def test_filtered_logits_give_the_race_winners(order, pattern, vocabulary):
    rows = mixes_in(order)
    dtype = DTYPES[([*PATTERNS].index(pattern) + vocabulary) % 3]
    check_mixes(make_logits(pattern, len(rows), vocabulary, "cuda").to(dtype), rows, order)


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
        ("softmax", 1, Route.GREEDY),
        ("softmax", 50, Route.GATHER),
        ("softmax", 1024, Route.GATHER),
        ("sparse", 100, Route.GATHER),
        ("all_equal", 50, Route.RADIX_THEN_GATHER),
        ("one_block", 1000, Route.RADIX_THEN_GATHER),
        ("softmax", 0, Route.FIRST_DRAW),
    ],
)
def test_each_route_is_reached(pattern, k, route):
    probs = make_rows(pattern, 1, 70_001, "cuda")
    assert check_race(probs, [k]) == {blocks: [route] for blocks in CLUSTER_SIZES}


@pytest.mark.sanitize
@pytest.mark.parametrize("order", ORDERS)
def test_each_task_on_each_mix(order):
    rows = mixes_in(order)
    logits = make_logits("softmax", len(rows), 20_001, "cuda").bfloat16()
    check_mixes(logits, rows, order, sizes=[1, 2, 3])


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("vocabulary", "filters", "route"),
    [
        (3000, {"top_p": 0.7}, Route.SIEVE),
        (3000, {"top_k": 2500}, Route.SIEVE),
        (3000, {"top_p": 0.01}, Route.LATER_ROUND),
        (4, {"top_p": 0.5 / oracle.EDGE_SHIFT - 1e-7}, Route.TOO_CLOSE_TO_CALL),
        (4, {"top_p": 0.5 / oracle.EDGE_SHIFT + 2e-7}, Route.TOO_CLOSE_TO_CALL),
    ],
)
def test_each_way_to_judge_a_draw_is_reached(vocabulary, filters, route):
    # A draw that has ties ahead of it is one that the bounds leave open.
    logits = torch.zeros(16, vocabulary, device="cuda")
    if route == Route.LATER_ROUND:
        logits -= torch.arange(vocabulary, device="cuda") / 300
    assert route in check_mixes(logits, [filters] * 16, "joint", sizes=[1, 2])[2]


@pytest.mark.parametrize("count", [128, 129, 256, 257])
@pytest.mark.parametrize("k", [2, 64, 65, 128, 129])
def test_each_way_to_decide_among_candidates(k, count):
    # With no other finite logit, these are exactly the candidates.
    logits = torch.full((2, 9000), -torch.inf, device="cuda")
    logits[:, 4096 : 4096 + count] = torch.randint(2, (2, count), device="cuda")
    check_mixes(logits, [{"top_k": k}, {"top_k": k, "top_p": 0.77}], "sequential")


@pytest.mark.parametrize(
    ("k", "count", "detour"),
    [
        (64, 256, 0),
        (65, 256, Detour.SORT_FOUR_TO_A_LANE),
        (128, 256, Detour.SORT_FOUR_TO_A_LANE),
        (129, 256, Detour.DECIDE_AMONG_MANY),
        (64, 257, Detour.DECIDE_AMONG_MANY),
    ],
)
def test_those_ways_are_reached(k, count, detour):
    logits = torch.full((1, 9000), -torch.inf, device="cuda")
    logits[:, 4096 : 4096 + count] = 0
    assert detours(logits, [{"top_k": k, "top_p": 0.77}])[0] & ~Detour.BOUND_IN_LATER_PASS == detour


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("pattern", ["softmax", "all_equal"])
def test_a_scored_row_gathers_a_small_k_from_its_survey(pattern, dtype):
    # The rows start at every alignment, and have winners at both ends.
    logits = make_logits(pattern, 4, 9001, "cuda").to(dtype)
    logits[:, [0, -1]] = 12
    rows = [{"top_k": k} for k in [2, 50, 64, 65]]
    check_mixes(logits, rows, "sequential", sizes=[1, 2, 3])
    taken = [bool(each & Detour.GATHER_FROM_SURVEY) for each in detours(logits, rows, "score")]
    assert taken == [True, True, True, False]


def test_min_p_that_keeps_many():
    logits = make_logits("softmax", 2, 30_000, "cuda") / 3
    rows = [{"min_p": 0.5}, {"min_p": 0.001}]
    check_mixes(logits, rows, "sequential")
    assert detours(logits, rows) == [0, Detour.MIN_P_KEEPS_MANY]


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
    check_mixes(logits, [{"top_p": 0.9}], "sequential", sizes=[1, 3])
    assert bool(detours(logits, [{"top_p": 0.9}], "score")[0] & Detour.TALLY) == is_tallied


@pytest.mark.sanitize
@pytest.mark.parametrize("top_p", [0.2, 0.5, 0.9])
def test_levels_of_both_signs_are_not_tallied_together(top_p):
    # A window this close to zero has few enough levels. Top-p cuts above, at and below the zeros.
    bits = torch.tensor([2, 0, -0x8000, 2 - 0x8000], dtype=torch.int16, device="cuda")
    logits = bits.repeat(5000).view(torch.bfloat16)[None]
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


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_logits_too_long_to_remember(dtype):
    rows = [MIXES[name] for name in ["greedy", "temperature", "p", "min_p", "joint_40"]]
    check_mixes(make_logits("softmax", len(rows), 700_001, "cuda").to(dtype), rows, "joint")


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [0, 1, 50, 1025])
def test_invalid_rows_leave_each_route(k):
    probs = make_rows("softmax", 1, 70_001, "cuda")
    probs[0, -1] = float("nan")
    for blocks in CLUSTER_SIZES:
        assert launch(probs, [{"top_k": k}], blocks) == ([-1], [Route.INVALID])


@pytest.mark.sanitize
@pytest.mark.parametrize(("ties", "route"), [(3072, Route.GATHER), (3073, Route.RADIX_THEN_GATHER)])
def test_candidates_fill_the_leader_exactly(ties, route):
    # Few enough chunks that no block gives up on its list, so it is the leader that overflows.
    probs = torch.zeros(1, 20_000, device="cuda")
    probs[0, 4000 : 4000 + ties] = 1
    assert check_race(probs, [50]) == {blocks: [route] for blocks in CLUSTER_SIZES}


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("k", "hot"), [(0, -1), (1, 0), (1, -1), (3, 0), (1025, -1)])
def test_winners_in_the_unaligned_edges(k, hot, dtype):
    probs = (make_rows("uniform", 1, 2003, "cuda") * 1e-6).to(dtype)[:, 1:]
    probs[0, hot] = 1
    check_race(probs, [k], sizes=[2, 8])


@pytest.mark.sanitize
@pytest.mark.parametrize("pattern", ["softmax", "four_values"])
def test_rows_too_long_to_remember(pattern):
    # Past 40 steps for the smallest cluster, and within them for the next.
    check_race(make_rows(pattern, 4, 40 * 4096 + 8, "cuda"), [1, 50, 1000, 2000], sizes=[2, 4])


@pytest.mark.parametrize("pattern", ["softmax", "floor_with_peak", "four_values"])
def test_the_largest_vocabulary(pattern):
    check_race(make_rows(pattern, 2, 2**24, "cuda"), [50, 2**23])


@pytest.mark.parametrize("rows", [5, 12, 24, 32, 64, 300])
@pytest.mark.parametrize("vocabulary", [32_000, 129_280])
def test_planned_launches_with_a_shared_seed(vocabulary, rows):
    probs = make_rows("zipf", rows, vocabulary, "cuda")
    ks = [[50, 1000, 0, 3000][i % 4] for i in range(rows)]
    top_k = torch.tensor(ks, device="cuda")
    tokens = sl.sample_from_probs(probs, top_k=top_k, seed=SEED, offset=OFFSET).tolist()
    for i in {*range(4), *range(rows - 4, rows)}:
        assert tokens[i] == oracle.race_token(
            oracle.Filtered(probs[i], top_k=ks[i]), SEED, OFFSET, i
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("others", ["far below", "absent"])
def test_a_large_k_whose_bound_is_not_near_the_top(others, dtype):
    logits = make_logits("softmax", 2, 30_000, "cuda").to(dtype)
    logits[:, ::301] += 1000
    if others == "absent":
        logits[logits < 500] = -torch.inf
    routes = check_mixes(logits, [{"top_k": 200}, {"top_k": 1000}], "sequential")
    assert routes == {blocks: [Route.GATHER] * 2 for blocks in CLUSTER_SIZES}
    assert detours(logits[:1], [{"top_k": 1000}])[0] & Detour.BOUND_IN_LATER_PASS


def test_a_lone_block_takes_rows_up_to_its_limit():
    logits = make_logits("softmax", 3, MAX_LONE_ROW_BYTES // 2 + 1, "cuda").bfloat16()
    rows = [{"top_k": 50}, {"top_k": 1000}, {"top_p": 0.9}]
    assert 1 in check_mixes(logits[:, :-1], rows, "sequential", sizes=[1, 2])
    with pytest.raises(RuntimeError, match="cluster"):
        launch(logits, rows, 1, "sequential")


def test_pivots_that_all_fail():
    # Each pivot is one of the 32 largest groups, so none has 50 groups at or above it.
    probs = make_rows("uniform", 1, 70_000, "cuda")
    probs[0, :512:16] += 1
    assert check_race(probs, [50]) == {blocks: [Route.GATHER] for blocks in CLUSTER_SIZES}


# (ticket, offset) at which SEED's uniform is within 2^-26 of 0, or of 1.
EXTREME_WORDS = [(1 << 24, 6195262), (1 << 24, 146668284), (1 << 31, 47261114), (1 << 31, 17794757)]


@pytest.mark.parametrize(("number", "offset"), EXTREME_WORDS)
@pytest.mark.parametrize("hot", [0, 1, 998])
def test_extreme_random_words_never_draw_a_zero(number, offset, hot):
    (uniform,), _ = oracle.race_uniforms(SEED, offset, 0, np.array([number]))
    assert min(uniform, 1 - uniform) < 2**-26
    probs = torch.zeros(1000, device="cuda")
    probs[hot] = 1e-30
    for k in [None, 50]:
        assert sl.sample_from_probs(probs, top_k=k, seed=SEED, offset=offset) == hot
        assert sl.sample(probs.log(), top_k=k, seed=SEED, offset=offset) == hot


@pytest.mark.parametrize("vocabulary", [151_936, 300_000])
def test_a_seeded_call_is_one_launch_with_no_scratch(vocabulary):
    probs = make_rows("softmax", 8, vocabulary, "cuda")
    top_k = torch.tensor([0, 1, 50, 5000] * 2, dtype=torch.int32, device="cuda")
    seeds, out = torch.arange(16, device="cuda").view(2, 8)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        sl.sample(probs, temperature=0.7, top_k=top_k, top_p=0.9, seed=seeds, offset=4, out=out)
        torch.cuda.synchronize()
    kernels = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert len(kernels) == 1
    assert "SampleKernel" in kernels[0]
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
