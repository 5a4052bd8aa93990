"""The stable sort's kernels themselves: every plan, and every turn that they take on the device.

A plan for a few multiprocessors reaches each kernel with a small tensor.
"""

import enum

import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from tests.sort_cases import (
    Guarded,
    assert_first,
    bits,
    each_width,
    random_bits,
    specials,
    switches,
)
from tools.bench.values import MAKERS, make_values

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("return_memory")]

H100 = 132


class Detour(enum.IntFlag):
    TOO_MANY_CANDIDATES = 1 << 0
    SKIPPED_CHUNK = 1 << 1
    LONG_LOOK_BACK = 1 << 2
    SPLIT_WITHIN_TIES = 1 << 3
    CROWDED_LEAF = 1 << 4
    SECOND_ZOOM = 1 << 5
    REGION_OVERFLOW = 1 << 6
    LEAF_OVERFLOW = 1 << 7
    GROUP_SEARCH = 1 << 8
    TIE_READ_AGAIN = 1 << 9


OVERFLOW = Detour.REGION_OVERFLOW | Detour.LEAF_OVERFLOW

Selection = enum.IntEnum("Selection", "NONE BY_CLUSTER BY_GRID", start=0)
Ordering = enum.IntEnum("Ordering", "NONE RANKING NETWORK RADIX SAMPLE", start=0)


def plan_for(dtype, rows, length, k=None, multiprocessors=H100, is_sorted=True):
    return _kernels.StableSortPlan(
        dtype, rows, length, k or length, is_sorted, True, False, multiprocessors
    )


def check(x, k=None, multiprocessors=H100, descending=False, is_sorted=True, has_values=True):
    """Sorts between guards, with scratch that is full of rubbish. Returns the detours."""
    x = torch.atleast_2d(x)
    rows, length = x.shape
    k = k or length
    plan = plan_for(x.dtype, rows, length, k, multiprocessors, is_sorted)
    guarded = Guarded()
    values = guarded.output(rows * k, x.dtype).view(rows, k) if has_values else None
    indices = guarded.output(rows * k, torch.int64).view(rows, k)
    detours = torch.zeros(1, dtype=torch.int32, device="cuda")
    plan.run(x, values, indices, -1, descending, guarded.scratch(plan.scratch_bytes), detours)
    assert_first((values, indices), x, k, descending=descending, is_sorted=is_sorted)
    assert guarded.are_intact()
    return Detour(detours.item())


def integers(length, high):
    return torch.randint(high, (length,), dtype=torch.int32, device="cuda")


# The rows, length, k and multiprocessors, and the start of the plan's kind.
ROUTES = {
    "teams in a warp": ((37, 19, None, H100), (Selection.NONE, Ordering.NETWORK, False, 8, False)),
    "three warps": ((2, 700, 70, H100), (Selection.NONE, Ordering.NETWORK, False, 8, False)),
    "many keys": ((2, 4500, 1600, 2), (Selection.NONE, Ordering.NETWORK, False, 32, False)),
    "pruned teams": ((7, 300, 4, H100), (Selection.NONE, Ordering.NETWORK, False, 32, True)),
    "pruned block": ((2, 4500, 70, 2), (Selection.NONE, Ordering.NETWORK, False, 32, True)),
    "ranked": ((1, 700, 300, H100), (Selection.NONE, Ordering.RANKING)),
    "selected and ranked": ((1, 6000, 1100, H100), (Selection.BY_GRID, Ordering.RANKING)),
    "small tiles": ((2, 5001, None, H100), (Selection.NONE, Ordering.RADIX, False, 0, False, 2048)),
    "large tiles": ((2, 17_001, None, 2), (Selection.NONE, Ordering.RADIX, False, 0, False, 8192)),
    "lone cluster": ((2, 5001, 9, H100), (Selection.BY_CLUSTER, Ordering.NONE)),
    "large cluster": ((1, 140_001, 700, H100), (Selection.BY_CLUSTER, Ordering.NONE)),
    "block selects": ((2, 7001, 1100, H100), (Selection.BY_GRID, Ordering.NETWORK, False)),
    "grid selects": ((2, 21_001, 4200, H100), (Selection.BY_GRID, Ordering.RADIX, True)),
}


@pytest.mark.sanitize
@each_width
@pytest.mark.parametrize("route", ROUTES)
def test_each_route(route, dtype):
    (rows, length, k, multiprocessors), kind = ROUTES[route]
    assert plan_for(dtype, rows, length, k, multiprocessors).kind()[: len(kind)] == kind
    x = specials(rows, length, dtype)
    check(x, k, multiprocessors)
    check(x, k, multiprocessors, descending=True, is_sorted=k is None, has_values=k is not None)


@each_width
@pytest.mark.parametrize("k", [None, 8, 1000, 5000])
@pytest.mark.parametrize("rows", [1, 3, 70])
def test_both_sides_of_each_switch_of_kernels(rows, k, dtype):
    lengths = switches(lambda n: plan_for(dtype, rows, n, k).kind(), k or 1, 2 * 10**7 // rows)
    assert len(lengths) >= 2
    for length in [last + step for last in lengths for step in [0, 1]]:
        x = random_bits(rows * length, dtype, "cuda").view(rows, length)
        check(x, k, descending=length % 2 == 0)


@each_width
def test_each_k_of_a_network(dtype):
    # A network drops whole threads and warps, so each team and k takes other steps.
    for length in [5, 40, 257, 700, 1025, 3000, 5000]:
        x = random_bits(4 * length, dtype, "cuda").view(4, length)
        ks = {k + step for k in [2**power for power in range(13)] for step in [0, 1]} | {
            length // 64
        }
        for k in sorted(k for k in ks if 1 <= k <= length):
            check(x, k)
            check(x, k, multiprocessors=1)


@pytest.mark.parametrize("name", MAKERS)
def test_each_distribution_on_long_rows(name):
    x = make_values(name, 3_100_003, "cuda")
    assert not OVERFLOW & check(x)
    check(x, 20_000, descending=True)
    check(x.bfloat16(), descending=True)
    check(x, 300, multiprocessors=16, descending=True)
    check(x[:3_100_000].view(20, -1), 50, descending=True)
    check(x[:3_100_000].bfloat16().view(20, -1), 1024)


@pytest.mark.parametrize("name", ["leaderboard", "normal", "sorted", "all_equal", "periodic"])
def test_a_very_long_row_does_not_overflow(name):
    assert not OVERFLOW & check(make_values(name, 10**8, "cuda"))


def test_both_sides_of_the_longest_sample_sort():
    for length, ordering in [(2**28, Ordering.SAMPLE), (2**28 + 1, Ordering.RADIX)]:
        assert plan_for(torch.int32, 1, length).kind()[1] == ordering
        x = integers(length, 2**31)
        values, indices = sl.sort(x)
        assert torch.equal(x[indices], values)
        assert (
            (values[:-1] < values[1:]) | (values[:-1] == values[1:]) & (indices[:-1] < indices[1:])
        ).all()


@pytest.mark.sanitize
def test_each_turn_of_a_sample_sort():
    length = 50_003
    plan = plan_for(torch.int32, 1, length, multiprocessors=2)
    assert plan.kind()[1] == Ordering.SAMPLE

    def turns(x):
        return check(x, multiprocessors=2) & ~Detour.LONG_LOOK_BACK

    assert turns(integers(length, 2**31)) == Detour(0)
    assert turns(integers(length, 1)) == Detour.SPLIT_WITHIN_TIES
    crowded = Detour.SPLIT_WITHIN_TIES | Detour.CROWDED_LEAF
    assert turns(integers(length, 100) * 2**20) == crowded
    # The first zoom parts the two keys of a pair, and the second their ties.
    pairs = integers(length, 50) * 2**25 + integers(length, 2) * 2**10
    assert turns(pairs) == crowded | Detour.SECOND_ZOOM
    assert crowded in turns(specials(1, length, torch.float32))


def test_a_crowded_leaf_that_spans_half_of_all_keys():
    assert Detour.CROWDED_LEAF in check(integers(4_000_001, 3) * 2**30)


@pytest.mark.parametrize("ties", [1, 20, 300])
def test_leaves_that_are_crowded_at_every_scale(ties):
    length = 4_000_001
    clusters = integers(length // ties, 1000) * 2**21
    keys = clusters + 2 ** integers(len(clusters), 21) // 2 ** integers(len(clusters), 21)
    runs = keys.repeat_interleave(ties + 1)[:length]
    for x in [runs, runs[torch.randperm(length, device="cuda")]]:
        assert Detour.SECOND_ZOOM in check(x)


@pytest.mark.sanitize
@pytest.mark.parametrize("hidden", [1.0, 0.2], ids=["a region", "a leaf"])
def test_data_that_hides_from_the_sample_overflows(hidden):
    length = 50_003
    sampled = plan_for(torch.int32, 1, length, multiprocessors=2).sampled_indices()
    x = integers(length, 2**30)
    x[: int(hidden * length)] = 2**30 + integers(int(hidden * length), 2**30)
    x[sampled] = integers(len(sampled), 2**30)
    detours = check(x, multiprocessors=2)
    assert Detour.LEAF_OVERFLOW in detours
    assert (Detour.REGION_OVERFLOW in detours) == (hidden == 1)


def test_rows_take_turns_with_the_scratch():
    for dtype, rows, length, k in [
        (torch.float32, 3, 6_400_001, None),
        (torch.float32, 5, 1_000_001, None),
        (torch.bfloat16, 3, 1_000_001, None),
        (torch.float32, 7, 1_000_001, 300_000),
        (torch.bfloat16, 5, 50_001, 40_000),
    ]:
        assert plan_for(dtype, rows, length, k).kind()[-1]
        check(specials(rows, length, dtype), k)


@pytest.mark.sanitize
@each_width
def test_ties_leave_a_cluster_with_too_many_candidates(dtype):
    x = torch.randn(2, 40_001, device="cuda").to(dtype)
    assert check(x, 50) == Detour(0)
    assert check(x.sign(), 50) == Detour.TOO_MANY_CANDIDATES


@pytest.mark.sanitize
def test_a_cluster_sorts_the_candidates_of_a_long_row_as_integers():
    assert check(torch.randn(1_400_001, device="cuda"), 1000, multiprocessors=16) == Detour(0)


@pytest.mark.parametrize("length", [2**20, 2**20 + 1, 2_700_001])
@each_width
def test_a_cluster_on_long_rows(dtype, length):
    # The first two are either side of what fits a double, and the last is too long to remember.
    assert plan_for(dtype, 1, length, 1000, multiprocessors=16).kind()[0] == Selection.BY_CLUSTER
    x = torch.randn(length, device="cuda").to(dtype)
    x[[0, 2**19, -2, -1]] = torch.inf
    assert check(x, 1000, multiprocessors=16, descending=True) == Detour(0)
    assert check(x, 9, multiprocessors=16) == Detour(0)
    assert check(x.sign(), 50, multiprocessors=16) == Detour.TOO_MANY_CANDIDATES


@pytest.mark.parametrize(("count", "selection"), [(32, "BY_GRID"), (33, "BY_CLUSTER")])
def test_long_16_bit_columns_take_a_cluster_only_if_they_are_many(count, selection):
    plan = _kernels.StableSortPlan(torch.bfloat16, count, 160_001, 70, True, True, True, H100)
    assert plan.kind()[0] == Selection[selection]
    x = specials(160_001, count, torch.bfloat16)
    assert_first(sl.topk(x, 70, 0), x, 70, 0, descending=True)


@each_width
def test_both_sides_of_the_longest_rows_of_a_cluster(dtype):
    for length, selection in [(2**24, Selection.BY_CLUSTER), (2**24 + 1, Selection.BY_GRID)]:
        assert plan_for(dtype, 8, length, 1024).kind()[0] == selection
        check(random_bits(8 * length, dtype, "cuda").view(8, length), 1024)


@pytest.mark.sanitize
def test_chunks_with_nothing_kept_are_skipped():
    ramp = torch.arange(50_000, dtype=torch.int32, device="cuda") * 2**15
    assert Detour.SKIPPED_CHUNK in check(ramp, 5, descending=True)
    assert Detour.SKIPPED_CHUNK not in check(ramp * 0, 5)


def test_a_tile_looks_back_past_many():
    assert Detour.LONG_LOOK_BACK in check(torch.randn(300_000, device="cuda"))


@pytest.mark.sanitize
def test_16_bit_words_search_for_their_group_and_read_ties_again():
    ones = torch.ones(20_001, dtype=torch.bfloat16, device="cuda")
    assert Detour.TIE_READ_AGAIN not in check(ones)
    assert Detour.TIE_READ_AGAIN in check(torch.randn_like(ones) * 0)
    assert Detour.GROUP_SEARCH in check(torch.randn_like(ones))


@pytest.mark.parametrize("name", ["normal", "bits", "specials", "two_values"])
def test_16_bit_places_of_several_eras(name):
    length = 2 * 2**24 + 12_345
    x = (
        random_bits(length, torch.bfloat16, "cuda")
        if name == "bits"
        else make_values(name, length, "cuda").bfloat16()
    )
    check(x)
    check(x, length - 1000, descending=True)


def test_the_longest_rows():
    length = 2**31 - 1
    # The last tile's padding counts towards the last digit. A search of the last warp's groups
    # comes to that one's end, since those elements have every low byte.
    x = torch.full((length,), 2.5, dtype=torch.bfloat16, device="cuda")
    x[1::3] = 1
    x[-256:] = 8
    bits(x)[-256:] += torch.arange(256, dtype=torch.int16, device="cuda")
    assert sl.topk(x, 257).indices.tolist() == [*range(length - 1, length - 257, -1), 0]
    indices = sl.argsort(x)
    ones = (length - 255) // 3
    for start in range(0, ones, 2**27):
        places = torch.arange(start, min(start + 2**27, ones), device="cuda")
        assert torch.equal(indices[start : start + len(places)], 3 * places + 1)
    assert indices[-256:].tolist() == list(range(length - 256, length))


def test_more_elements_than_an_int_counts():
    x = torch.randn(2**21 + 3, 1024, dtype=torch.bfloat16, device="cuda")
    assert_first([part[-5:] for part in sl.topk(x, 4)], x[-5:], 4, descending=True)
    columns = x.view(1024, -1)
    top = sl.topk(columns, 4, dim=0)
    assert_first([part[:, -5:] for part in top], columns[:, -5:], 4, 0, descending=True)


def test_the_binding_refuses_what_would_reach_outside_a_tensor():
    x = torch.zeros(2, 20_000, device="cuda")
    plan = plan_for(x.dtype, *x.shape)
    indices, scratch = x.long(), bits(x.new_empty(plan.scratch_bytes // 4))
    for arguments in [
        (x[:1], x, indices, 1, False, scratch),
        (x[:1].expand_as(x), x, indices, 1, False, scratch),
        (x.T.contiguous().T, x, indices, 1, False, scratch),
        (x, x[:1], indices, 1, False, scratch),
        (x, x[:1].expand_as(x), indices, 1, False, scratch),
        (x, x, indices.int(), 1, False, scratch),
        (x, x, indices.T.contiguous().T, 1, False, scratch),
        (x, x, indices.flatten(), 1, False, scratch),
        (x, x, None, 1, False, scratch),
        (x, x, indices, 0, False, scratch),
        (x, x, indices, 2, False, scratch),
        (x, x, indices, 1, False, scratch[:-1]),
        (x.half(), x, indices, 1, False, scratch),
    ]:
        with pytest.raises(ValueError, match="the kernel expects"):
            plan.run(*arguments)
