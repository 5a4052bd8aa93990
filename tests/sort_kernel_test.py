"""The sorting kernels themselves: every plan, and every turn that they take on the device.

A plan for a few multiprocessors reaches each shape of block with a short row.
"""

import enum

import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from tests.sort_cases import Guarded, assert_sorted, bits, random_bits, switches
from tools.bench.memory import peak_bytes
from tools.bench.values import AGAINST_THE_SAMPLE, MAKERS, hide_from_sample, make_values

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("return_memory")]

H100 = 132


class Detour(enum.IntFlag):
    CROWDED_BIN = 1 << 0
    MERGE_SORT = 1 << 1
    OVERFLOW = 1 << 2
    SEVERAL_SECTIONS = 1 << 3
    FILL = 1 << 4
    LEAF = 1 << 5
    STRAYS = 1 << 6
    FILL_OF_WIDE_DIGIT = 1 << 7
    LATE_TICKET = 1 << 8
    EARLY_EXIT = 1 << 9
    STAND_IN = 1 << 10
    SPLIT_0 = 1 << 11
    SPLIT_1 = 1 << 12
    SPLIT_2 = 1 << 13
    SPLIT_3 = 1 << 14


QUICK_TURNS = Detour.CROWDED_BIN | Detour.LATE_TICKET

LARGE, WIDE = 3, 4
SHAPES = {
    "small": (55_001, (20,)),
    "medium": (120_001, (16,)),
    "twin": (120_001, (2,)),
    "large": (250_001, (2, LARGE)),
    "wide": (600_001, (2, WIDE)),
}
each_shape = pytest.mark.parametrize(("length", "gpu"), SHAPES.values(), ids=SHAPES)


def check(x, gpu=(H100,), descending=False):
    """Sorts between guards, with scratch that is full of rubbish. Returns the detours.

    `gpu` has the plan's multiprocessors, and may go on to its least size of block.
    """
    plan = _kernels.SortPlan(len(x), x.itemsize, *gpu)
    guarded = Guarded()
    out = guarded.output(len(x), x.dtype)
    detours = torch.zeros(1, dtype=torch.int32, device="cuda")
    plan.run(x, out, descending, guarded.scratch(plan.scratch_bytes), detours)
    assert_sorted(out, x, descending=descending)
    assert guarded.are_intact()
    # Where all the blocks fit the GPU, an early exit is a matter of timing.
    return Detour(detours.item()) & ~(Detour.EARLY_EXIT if gpu[0] <= H100 else Detour(0))


def integers(length, low, high):
    return torch.randint(low, high, (length,), dtype=torch.int32, device="cuda")


def shuffled(*parts):
    row = torch.cat(parts)
    return row[torch.randperm(len(row), device="cuda")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_both_sides_of_each_switch_of_kernels(dtype):
    lengths = switches(lambda n: _kernels.SortPlan(n, dtype.itemsize, H100).kind(), 1, 2**31 - 1)
    assert len(lengths) == (9 if dtype == torch.float32 else 2)
    for length in [last + step for last in lengths for step in [-1, 0, 1]]:
        check(random_bits(length, dtype, "cuda"), descending=length % 2 == 0)


@pytest.mark.parametrize("name", [*MAKERS, *AGAINST_THE_SAMPLE])
def test_each_distribution_in_each_shape(name):
    for length in [300_007, 1_000_003, 1_500_007, 7_000_003, 31_000_003]:
        check(make_values(name, length, "cuda"), descending=length % 10 == 7)


@pytest.mark.parametrize("multiprocessors", [1, 3, 16, 78, 114])
@pytest.mark.parametrize("name", ["normal", "half_zeros", "nested"])
def test_a_gpu_with_fewer_multiprocessors(name, multiprocessors):
    for length in [20_011, 500_009, 4_000_037]:
        x = make_values(name, length, "cuda")
        check(x, (multiprocessors,))
        check(x.bfloat16(), (multiprocessors,))


@pytest.mark.parametrize(
    "name", ["leaderboard", "normal", "uniform_0.77", "uniform_signed", "sorted"]
)
def test_smooth_data_takes_no_slow_turn(name):
    for length in [10**5, 10**6, 10**7]:
        assert check(make_values(name, length, "cuda")) in QUICK_TURNS


@pytest.mark.sanitize
@pytest.mark.parametrize("length", [6140, 14_332])
def test_each_way_to_sort_in_a_block(length):
    assert check(integers(length, 0, 1000)) == Detour(0)  # Each key has bins to itself.
    assert check(integers(length, 0, 2**31)) == Detour(0)
    assert check(torch.randn(length, device="cuda")) == Detour.CROWDED_BIN
    for size in [100, 1000, length - 2]:
        # Not even a curve resolves clusters this tight. Larger ones take more rounds of merges.
        clusters = integers(length - 2, 0, (length - 2) // size) * 2**23 + integers(
            length - 2, 0, 32
        )
        ends = torch.tensor([-(2**31), 2**31 - 1], dtype=torch.int32, device="cuda")
        assert Detour.MERGE_SORT in check(shuffled(clusters, ends))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("multiprocessors", [1, H100])
def test_a_lone_short_row_is_ranked(multiprocessors, dtype):
    # One block would find a crowded bin in these.
    for length in [1, 9, 513, 5119, 5120, 5121]:
        x = make_values("specials", length, "cuda").to(dtype)
        assert (Detour.CROWDED_BIN in check(x, (multiprocessors,))) == (length > 5120)


@pytest.mark.parametrize("cluster", [30, 40, 60, 120])
def test_merges_of_clusters_a_little_longer_than_a_run(cluster):
    # In a few rows, a key from before a run and one from after it both belong at its middle.
    rows, length = 300_000, 120
    centres = integers(rows * length, 0, length // cluster) * 2**29
    x = (centres + integers(rows * length, 0, 32)).view(rows, length)
    out = torch.empty_like(x)
    _kernels.SortPlan(length, 4, H100).run(x, out, False, None)
    assert torch.equal(out, x.sort().values)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_counting(dtype):
    for x in [random_bits(20_004, dtype, "cuda"), torch.randn(50_001, device="cuda").to(dtype)]:
        check(x[3:], gpu=(4,))


@each_shape
def test_those_plans_have_each_shape(length, gpu, request):
    size = list(SHAPES).index(request.node.callspec.id)
    assert _kernels.SortPlan(length, 4, *gpu).kind()[1:3] == (size, size)


@pytest.mark.sanitize
@each_shape
def test_each_way_to_empty_an_overflow(length, gpu):
    def among_outliers(*parts):
        # These make the cells so wide that all the other keys share a bucket.
        return shuffled(torch.cat(parts) + 3 * 2**17, integers(length // 20, -(2**31), 2**31))[
            :length
        ]

    assert check(make_values("uniform", length, "cuda"), gpu) in QUICK_TURNS
    all_equal = check(make_values("all_equal", length, "cuda"), gpu)
    assert all_equal & ~Detour.STAND_IN == Detour.OVERFLOW | Detour.FILL
    with_strays = among_outliers(integers(length, 0, 300), integers(200, -2000, 2000))
    assert Detour.FILL | Detour.STRAYS | Detour.LEAF in check(with_strays, gpu)
    assert Detour.SPLIT_0 | Detour.LEAF in check(among_outliers(integers(length, 0, 9000)), gpu)


@pytest.mark.sanitize
@each_shape
def test_the_deepest_overflow(length, gpu):
    # The strays of the first level span all the keys, and nearly all of them are close together.
    common, centre = 5 - 2**31, 2**20 - 2**31
    row = torch.full((length,), common, dtype=torch.int32, device="cuda")
    row[: length // 6] = centre
    row[_kernels.SortPlan(length, 4, *gpu).sampled_indices()] = common
    steps = 2 ** torch.arange(31, device="cuda")
    others = torch.cat(
        [centre + steps, centre - steps[:19], torch.tensor([2**31 - 1], device="cuda")]
    )
    row[-len(others) :] = others
    assert Detour.SPLIT_1 | Detour.SPLIT_2 | Detour.SPLIT_3 | Detour.FILL in check(row, gpu)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("name", AGAINST_THE_SAMPLE)
@each_shape
def test_data_that_hides_from_the_sample(length, gpu, name, descending):
    with torch.device("cuda"):
        row = AGAINST_THE_SAMPLE[name](length)
    row = hide_from_sample(row, _kernels.SortPlan(length, 4, *gpu))
    assert Detour.SPLIT_0 in check(row, gpu, descending)


@pytest.mark.sanitize
@each_shape
def test_a_wide_digit_with_one_key_is_filled_in(length, gpu):
    row = hide_from_sample(integers(length, 2, 4) * 2**29, _kernels.SortPlan(length, 4, *gpu))
    detours = check(row, gpu)
    assert Detour.FILL_OF_WIDE_DIGIT in detours
    assert Detour.STAND_IN not in detours


@pytest.mark.sanitize
def test_a_twin_with_a_crowded_bucket_asks_for_its_next_late():
    length, gpu = SHAPES["twin"]
    assert Detour.LATE_TICKET in check(make_values("runs_of_64", length, "cuda"), gpu)


@pytest.mark.sanitize
@pytest.mark.parametrize("name", ["uniform", "half_zeros"])
def test_blocks_make_room_for_those_that_have_yet_to_start(name):
    assert Detour.EARLY_EXIT in check(make_values(name, 400_001, "cuda"), gpu=(512,))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("share", "width", "stands_in"),
    [(0.04, 4096, False), (0.3, 1, False), (0.3, 4096, True), (0.8, 1, True)],
)
def test_many_splits_or_a_long_fill_call_the_wide_shape_off(share, width, stands_in):
    # The cluster is far from the other keys, and so has its bucket to itself.
    row = integers(1_500_001, 0, 2**30)
    count = int(share * len(row))
    row[:count] = 3 * 2**29 + 2**17 + integers(count, 0, width)
    detours = check(shuffled(row), gpu=(2, WIDE))
    assert Detour.OVERFLOW in detours
    assert (Detour.STAND_IN in detours) == stands_in


def test_only_uneven_rows_take_the_stand_in():
    even = ["leaderboard", "normal", "sorted", "bits", "bf16_rounded"]
    # A lattice has a fill for each bucket, which costs more in a longer row.
    for length, uneven in [
        (130_000_001, ["nested", "16_values"]),
        (250_000_000, ["nested", "16_values", "lattice"]),
    ]:
        for name in [*even, "nested", "16_values", "lattice"]:
            x = make_values(name, length, "cuda")
            assert (Detour.STAND_IN in check(x)) == (name in uneven)
            assert torch.equal(bits(sl.sort_values(x)), bits(sl.sort_values(x, out=x)))


def test_a_row_of_several_sections():
    for name in ["normal", "sorted", "half_zeros", "nested"]:
        assert Detour.SEVERAL_SECTIONS in check(make_values(name, 260_000_001, "cuda"))


def test_runs_that_are_all_alike_do_not_mislead_a_window():
    # Each tile is a whole number of periods, so even steps would find the same place in each run.
    phase = torch.arange(33_000_000, dtype=torch.int32, device="cuda") % 128
    detours = check(phase // 2 * 2**25 + phase % 2 * 2**11, gpu=(2, WIDE))
    assert Detour.SEVERAL_SECTIONS in detours
    assert Detour.STRAYS not in detours


def test_a_long_reversed_ramp():
    ramp = torch.arange(2**28 + 1, dtype=torch.int32, device="cuda")
    assert torch.equal(sl.sort_values(ramp.flip(0)), ramp)


def test_the_longest_rows():
    length = 2**31 - 1
    steps = [slice(start, min(start + 2**27, length)) for start in range(0, length, 2**27)]
    x = torch.empty(length, dtype=torch.int32, device="cuda")
    for step in steps:  # The length is prime, so this is a permutation.
        x[step] = torch.arange(step.start, step.stop, device="cuda") * 48_271 % length
    sl.sort_values(x, out=x)
    for step in steps:
        assert torch.equal(
            x[step], torch.arange(step.start, step.stop, dtype=x.dtype, device="cuda")
        )

    x = x.view(torch.bfloat16)[:length].fill_(2)
    x[::3], x[-1] = 1, 3
    sl.sort_values(x, out=x)
    ones = length // 3
    assert (x[:ones] == 1).all()
    assert (x[ones:-1] == 2).all()
    assert x[-1] == 3


@pytest.mark.parametrize("length", [10**5, 10**7, 10**8, 25 * 10**7])
def test_scratch_is_within_its_limit(length):
    x = torch.randn(length, device="cuda")
    assert peak_bytes(lambda: sl.sort_values(x, out=x)) <= 1.25 * x.nbytes + 64e6


def test_the_binding_refuses_what_would_reach_outside_a_tensor():
    x = torch.zeros(20_000, dtype=torch.int32, device="cuda")
    plan = _kernels.SortPlan(len(x), 4, H100)
    scratch = x.new_empty(plan.scratch_bytes // 4 + 1)
    for rows, out, words in [
        (x, x, scratch[:-2]),
        (x, x, scratch[1:]),
        (x[1:], x[1:], scratch),
        (x, x[1:], scratch),
        (x, x[:1].expand_as(x), scratch),
        (x.half(), x.half(), scratch),
    ]:
        with pytest.raises(ValueError, match="the kernel expects"):
            plan.run(rows, out, False, words)
