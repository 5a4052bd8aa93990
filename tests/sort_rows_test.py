"""`sort_values` of many rows that take a large block each, or that are merged from parts."""

import pytest
import torch

import sortilege as sl
from sortilege import _kernels
from tests.graphs import capture
from tests.sort_cases import Guarded, assert_sorted, bits, each_width, specials, switches
from tools.bench.memory import peak_bytes
from tools.bench.values import MAKERS, make_values

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("return_memory")]

BLOCK = 30_716  # The most that one holds.


def plan_for(rows, length, dtype, multiprocessors=2):
    return _kernels.SortPlan(length, dtype.itemsize, multiprocessors, rows=rows)


def check(x, descending=False):
    """Sorts between guards, and then in place. Returns how many parts a row has."""
    plan, guarded = plan_for(*x.shape, x.dtype), Guarded()
    out = guarded.output(x.numel(), x.dtype).view_as(x)
    plan.run(x, out, descending, guarded.scratch(plan.scratch_bytes))
    assert_sorted(out, x, descending=descending)
    again = x.clone()
    plan.run(again, again, descending, guarded.scratch(plan.scratch_bytes))
    assert torch.equal(bits(again), bits(out))
    assert guarded.are_intact()
    return plan.kind()[-1]


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "length", "parts"),
    [
        (torch.bfloat16, 20_001, 1),
        (torch.float32, 20_001, 1),
        (torch.float32, 32_001, 2),
        (torch.float32, 70_001, 4),
    ],
)
def test_each_number_of_parts(dtype, length, parts):
    assert check(specials(2, length, dtype), descending=parts == 2) == parts


@each_width
def test_both_sides_of_each_switch(dtype):
    lengths = switches(lambda n: plan_for(3, n, dtype).kind(), 14_000, 4 * BLOCK + 1)
    assert {14_332, BLOCK if dtype.itemsize == 2 else 4 * BLOCK} <= set(lengths)
    for length in [last + step for last in lengths for step in [0, 1]]:
        check(specials(3, length, dtype), descending=length % 2 == 0)


def test_the_last_pair_of_parts_may_be_a_stretch_shorter():
    stretch = 7680
    for length in range(10 * stretch - 1, 10 * stretch + 5):
        check(specials(2, length, torch.float32))


@pytest.mark.parametrize("name", MAKERS)
def test_each_distribution(name):
    for length in [BLOCK, 50_257, 100_003]:
        x = make_values(name, 3 * length, "cuda").view(3, length)
        check(x, descending=length == 50_257)
    check(x[:, :BLOCK].half())


@pytest.mark.parametrize("descending", [False, True])
def test_keys_that_equal_the_padding(descending):
    ends = torch.tensor([-(2**31), 2**31 - 1], dtype=torch.int32, device="cuda")
    check(ends[torch.randint(2, (2, 40_001), device="cuda")], descending)


@pytest.mark.parametrize(("length", "copies"), [(BLOCK, 0), (4 * BLOCK, 1)])
def test_scratch_is_at_most_one_copy(length, copies):
    x = torch.randn(128, length, device="cuda")
    assert peak_bytes(lambda: sl.sort_values(x, out=x)) == copies * x.nbytes


def test_a_graph_of_dependent_sorts_replays_on_other_data():
    x = torch.zeros(40, 70_001, device="cuda")
    graph, result = capture(lambda: sl.sort_values(sl.sort_values(x), descending=True))
    for name in ["normal", "nested", "half_zeros"]:
        x.copy_(make_values(name, x.numel(), "cuda").view_as(x))
        graph.replay()
        assert_sorted(result, x, descending=True)


def test_the_binding_refuses_more_rows_than_it_has_scratch_for():
    x, plan = torch.zeros(3, 40_000, device="cuda"), plan_for(2, 40_000, torch.float32)
    with pytest.raises(ValueError, match="no more rows"):
        plan.run(x, x, False, Guarded().scratch(plan.scratch_bytes))
