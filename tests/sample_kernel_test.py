"""The kernel itself: every route and launch shape draws the token that a float64 race draws."""

import numpy as np
import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from sortilege._sampling_types import OFF, ORDERS, Draw
from tests import oracle
from tests.cases import DTYPES, MIXES
from tests.sample_launches import (
    CLUSTER_SIZES,
    MAX_ROW_BYTES,
    OFFSET,
    SEED,
    SMALL_BLOCK,
    Detour,
    Route,
    check_mixes,
    check_race,
    detours,
    launch,
)
from tools.bench.rows import PATTERNS, make_logits, make_rows

pytestmark = pytest.mark.gpu


def mixes_in(order):
    return [own for own in MIXES.values() if own.get("order", "sequential") == order]


@pytest.mark.parametrize("vocabulary", [3, 1030, 9001, 50_257, 151_936])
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
    check_mixes(logits, rows, order, sizes=[SMALL_BLOCK, 1, 2, 3])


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
    assert route in check_mixes(logits, [filters] * 16, "joint", sizes=[SMALL_BLOCK, 1, 2])[2]


@pytest.mark.parametrize("count", [128, 129, 160, 161, 256, 257])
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


@pytest.mark.parametrize(("count", "detour"), [(160, 0), (161, Detour.DECIDE_AMONG_MANY)])
def test_a_small_block_sorts_fewer_candidates(count, detour):
    logits = torch.zeros(1, count, device="cuda")
    assert detours(logits, [{"top_k": 64, "top_p": 0.77}], blocks=SMALL_BLOCK) == [detour]


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("pattern", ["softmax", "all_equal"])
def test_a_scored_row_gathers_a_small_k_from_its_survey(pattern, dtype):
    # The rows start at every alignment, and have winners at both ends.
    logits = make_logits(pattern, 4, 9001, "cuda").to(dtype)
    logits[:, [0, -1]] = 12
    rows = [{"top_k": k} for k in [2, 50, 64, 65]]
    check_mixes(logits, rows, "sequential", sizes=[SMALL_BLOCK, 1, 2, 3])
    taken = [bool(each & Detour.GATHER_FROM_SURVEY) for each in detours(logits, rows, "score")]
    assert taken == [True, True, True, False]


def test_min_p_that_keeps_many():
    logits = make_logits("softmax", 2, 30_000, "cuda") / 3
    rows = [{"min_p": 0.5}, {"min_p": 0.001}]
    check_mixes(logits, rows, "sequential")
    assert detours(logits, rows) == [0, Detour.MIN_P_KEEPS_MANY]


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
@pytest.mark.parametrize("k", [50, 432])
@pytest.mark.parametrize(("ties", "route"), [(1024, Route.GATHER), (1025, Route.RADIX_THEN_GATHER)])
def test_candidates_fill_a_small_block_exactly(ties, route, k):
    probs = torch.zeros(1, 10_000, device="cuda")
    probs[0, 4000 : 4000 + ties] = 1
    assert check_race(probs, [k], sizes=[SMALL_BLOCK]) == {SMALL_BLOCK: [route]}


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [625, 1023])
@pytest.mark.parametrize(
    ("vocabulary", "route"), [(1024, Route.GATHER), (1025, Route.RADIX_THEN_GATHER)]
)
def test_a_small_block_goes_straight_to_radix_for_a_large_k(vocabulary, route, k):
    probs = make_rows("softmax", 1, vocabulary, "cuda").bfloat16()
    assert check_race(probs, [k], sizes=[SMALL_BLOCK]) == {SMALL_BLOCK: [route]}


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gather_after_radix_takes_the_unaligned_edges(dtype):
    probs = torch.ones(8, 9001, dtype=dtype, device="cuda")
    probs[:, [0, -1]] = 1000
    routes = check_race(probs, [3] * 8, sizes=[SMALL_BLOCK, 1, 2])
    assert all(each == [Route.RADIX_THEN_GATHER] * 8 for each in routes.values())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("vocabulary", [7, 1011, 4875])
def test_many_short_rows_give_what_a_few_do(vocabulary, dtype):
    count, few = 3000, slice(-64, None)
    logits = make_logits("softmax", count, vocabulary, "cuda").to(dtype)
    numbers = torch.arange(count, device="cuda")
    top_k = torch.tensor([0, 1, 50, 900, 2000], device="cuda")[numbers % 5]
    top_p = torch.tensor([1, 0.9, 0.99], device="cuda")[numbers % 3]

    def results(part):
        rows, filters = logits[part], {"top_k": top_k[part], "top_p": top_p[part]}
        draw = {"seed": numbers[part], "offset": 1, **filters}
        drawn = sl.sample(rows, **draw), sl.sample_from_probs(rows.abs(), **draw)
        return *drawn, *sl.sample_with_logprobs(rows, **draw), sl.filter_logits(rows, **filters)

    for of_all, of_few in zip(results(slice(None)), results(few), strict=True):
        assert torch.equal(of_all[few], of_few)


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


@pytest.mark.parametrize("size", MAX_ROW_BYTES)
def test_a_lone_block_takes_rows_up_to_its_limit(size):
    logits = make_logits("softmax", 3, MAX_ROW_BYTES[size] // 2 + 1, "cuda").bfloat16()
    rows = [{"top_k": 50}, {"top_k": 1000}, {"top_p": 0.9}]
    assert size in check_mixes(logits[:, :-1], rows, "sequential", sizes=[size, 2])
    with pytest.raises(RuntimeError, match="cluster"):
        launch(logits, rows, size, "sequential")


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


def draw_by_binding(rows):
    tokens = torch.full([len(rows)], -7, device="cuda")
    _kernels.run_sampler(rows, True, OFF, Draw(SEED, OFFSET, True, -1, tokens), None, None)
    return tokens.tolist()


def test_the_binding_copies_only_strided_rows_that_it_can():
    logits = torch.tensor([[0.0, 200, 100, 0], [100, 0, 0, 200]], device="cuda")
    assert draw_by_binding(logits[:, ::2]) == [1, 0]
    assert draw_by_binding(logits[:0, ::2]) == []
    with pytest.raises(ValueError, match="16 or 32 bits"):
        draw_by_binding(logits.long()[:, ::2])
    with pytest.raises(ValueError, match="a contiguous matrix"):
        _kernels.renormalise(logits[:1, ::2], True)
