"""The stable sort's kernels themselves: every plan, and every turn that they take on the device.

A plan for a few multiprocessors reaches each kernel with a small tensor.
"""

import enum
import math

import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from tests.memory import peak_bytes
from tests.sort_cases import Guarded, assert_first, assert_sorted, bits, random_bits, switches
from tools.bench.values import MAKERS, make_values

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("return_memory")]

H100 = 132
each_width = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])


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


def specials(rows, length, dtype):
    return make_values("specials", rows * length, "cuda").to(dtype).view(rows, length)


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


@pytest.mark.sanitize
@each_width
@pytest.mark.parametrize(("length", "inner"), [(5, 2001), (100, 67), (700, 11), (3000, 3)])
def test_interleaved_rows_share_a_block(length, inner, dtype):
    x = specials(2, length * inner, dtype).view(2, length, inner)
    for k in [length, length // 70 + 1]:
        plan = _kernels.StableSortPlan(dtype, 2 * inner, length, k, True, True, True, 1)
        for given in [x, x.mT.contiguous().mT, x.repeat(1, 2, 3)[:, ::2, 1::3]]:
            guarded = Guarded()
            result = [
                guarded.output(2 * k * inner, each).view(2, k, inner)
                for each in [dtype, torch.int64]
            ]
            plan.run(given, *result, 1, False, None)
            assert_first(result, given, k, dim=1)
            assert guarded.are_intact()


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64])
def test_transposing_flat_narrow_and_square_matrices(dtype):
    for shape in [(2, 1, 2049), (2, 2049, 1), (3, 3, 1500), (1, 1500, 5), (2, 65, 33), (2, 2, 3)]:
        x = random_bits(math.prod(shape), dtype, "cuda").view(shape)
        guarded = Guarded()
        out = guarded.output(x.numel(), dtype)
        _kernels.transpose(x, out, *shape[1:])
        assert torch.equal(bits(out), bits(x).mT.flatten())
        assert guarded.are_intact()


def scattered_rows(dtype):
    """Views of short rows, each with the dim that they lie along."""
    x = specials(3**6, 41, dtype).view(3, 3, 3, 41, 3, 3, 3)
    gaps = x[1:, ::2, :2, 1:, 1:, :, ::2]
    lone = x.flatten()[::8]
    return [(gaps, 3), (gaps.movedim(3, 0).mT, 0), (gaps.expand(2, *gaps.shape), 4), (lone, 0)]


@pytest.mark.sanitize
@each_width
def test_short_rows_are_read_where_they_lie(dtype):
    for view, dim in scattered_rows(dtype):
        length = view.shape[dim]
        assert_first(sl.sort(view, dim), view, length, dim)
        assert_first(sl.topk(view, length - 1, dim), view, length - 1, dim, descending=True)


def spaced_rows(dtype):
    """Views of long rows with gaps between them, as logits are after slicing."""
    x = specials(2 * 3 * 4, 5003, dtype).view(2, 3, 4, 5003)
    return [
        x[0, :, -1],
        x[0, 0, :, 2:],
        x[:, :-1, 1:],
        x.transpose(0, 2),
        x[0, :1].expand(2, 4, -1),
    ]


@pytest.mark.sanitize
@each_width
def test_clusters_read_spaced_rows_where_they_lie(dtype):
    for view in spaced_rows(dtype):
        for k in [1, 300]:
            assert_first(sl.topk(view, k), view, k, descending=True)


@each_width
def test_spaced_rows_that_clusters_cannot_take_are_copied(dtype):
    for view in spaced_rows(dtype):
        assert_first(sl.topk(view, 2000), view, 2000, descending=True)
        assert_first(sl.topk(view.mT, 5, -2), view.mT, 5, -2, descending=True)
        repeated = view[..., :1].expand_as(view)
        assert_first(sl.topk(repeated, 5), repeated, 5, descending=True)


@each_width
@pytest.mark.parametrize("length", [3, 600, 4096, 5000, 9000])
def test_many_columns(length, dtype):
    x = specials(length, 2_000_003 // length, dtype)
    for view in [x, x.T.contiguous().T, x[:, 1:]]:
        assert_first(sl.sort(view, 0), view, length, 0)
        assert_first(sl.topk(view, 2, 0), view, 2, 0, descending=True)
        assert_sorted(sl.sort_values(view, 0), view, 0)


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


@each_width
def test_rows_that_are_read_where_they_lie_take_no_memory_but_their_results(dtype):
    for view, dim in [*scattered_rows(dtype), *((view, -1) for view in spaced_rows(dtype))]:
        results = (8 + view.itemsize) * view.numel() // view.shape[dim]
        assert peak_bytes(lambda: sl.topk(view, 1, dim)) == results  # noqa: B023


@each_width
@pytest.mark.parametrize(
    "shape",
    [
        (10**5,),
        (2, 4097),
        (10**7,),
        (64, 151_936),
        (200, 20_000),
        (4096, 1000),
        (5, 10**6),
        (13, 10**6),
        (2, 7 * 10**6),
        (3, 7 * 10**6),
    ],
)
def test_peak_memory_is_within_pytorchs(shape, dtype):
    x = torch.randn(shape, device="cuda").to(dtype)
    for view, dim in [(x, -1), (x, 0), (x.t(), 0), (x.t().contiguous(), 0), (x[..., 1:], -1)]:
        limit = peak_bytes(lambda: view.sort(dim))  # noqa: B023
        for function in [sl.sort, sl.argsort, sl.sort_values]:
            assert peak_bytes(lambda: function(view, dim)) <= limit  # noqa: B023
        length = view.shape[dim]
        for k in [length // 3, length // 2, length * 3 // 4, length - 1, length]:
            assert peak_bytes(lambda: sl.topk(view, k, dim)) <= limit  # noqa: B023
            assert peak_bytes(lambda: sl.topk(view, k, dim, sorted=False)) <= limit  # noqa: B023


@each_width
@pytest.mark.parametrize("shape", [(3, 5000), (2, 30_001, 5), (1, 9000, 2), (3, 10**6 + 1, 3)])
def test_most_of_each_row_from_a_layout_that_is_copied(shape, dtype):
    x = random_bits(math.prod(shape), dtype, "cuda").view(shape)
    whole = x.movedim(1, -1).contiguous().movedim(-1, 1)
    for view, dim in [(x, 1), (x[:, 1:], 1), (x.movedim(1, 0), 0), (whole, 1), (whole[:, 1:], 1)]:
        length = view.shape[dim]
        for k, is_sorted in [
            (length * 3 // 4, False),
            (length - 1, True),
            *[(length, each) for each in [False, True]],
        ]:
            top = sl.topk(view, k, dim, sorted=is_sorted)
            assert top.values.is_contiguous()
            assert_first(top, view, k, dim, descending=True, is_sorted=is_sorted)


@each_width
@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (5, 1), (1, 77), (3, 1, 5), (2**17 + 1, 1)])
def test_rows_of_one_element(shape, dtype):
    x = random_bits(2 * math.prod(shape), dtype, "cuda").view(*shape, 2)[..., 1]
    dim = shape.index(1) if shape else 0
    for view in [x, x.contiguous()]:
        assert_first(sl.sort(view, dim), view, 1, dim)
        assert_first(sl.topk(view, 1, dim), view, 1, dim)
        assert torch.equal(bits(sl.sort_values(view, dim)), bits(view))


@pytest.mark.sanitize
@each_width
@pytest.mark.parametrize("length", [9000, 30_000])
def test_a_selection_interleaves_its_results(length, dtype):
    x = random_bits(6 * length, dtype, "cuda").view(2, 3, length).mT
    for k in [length // 2 + 1, length]:
        assert_first(sl.topk(x, k, 1, sorted=False), x, k, 1, descending=True, is_sorted=False)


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
