"""The stable sort's plans, on whole and partial GPUs. They need no GPU."""

import pytest
import torch

from sortilege import _kernels

LENGTHS = sorted({int(1.37**power) for power in range(69)} | {4096, 4097, 2**28, 2**31 - 1})


def plan_for(dtype, rows, length, kept, multiprocessors=132):
    return _kernels.StableSortPlan(dtype, rows, length, kept, True, True, False, multiprocessors)


def pytorchs_bytes(dtype, rows, length):
    """The least that torch.sort takes: its results, and a spare for what it sorts at once."""
    pair = dtype.itemsize + 8
    if length <= 4096:
        return rows * length * pair
    if rows == 1 or length >= 10**6:
        return rows * length * pair + length * (pair + 8)
    return rows * length * (2 * pair + (8 if rows < 128 else 0))


@pytest.mark.parametrize("multiprocessors", [16, 78, 114, 132])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32, torch.bfloat16])
def test_results_and_scratch_take_no_more_than_pytorchs_sort(dtype, multiprocessors):
    for length in LENGTHS:
        for rows in [1, 2, 3, 64, 200, 70_000]:
            for kept in {
                1,
                length // 100 + 1,
                length // 3 + 1,
                length // 2 + 1,
                length * 9 // 10 + 1,
                length,
            }:
                scratch = plan_for(dtype, rows, length, kept, multiprocessors).scratch_bytes
                ours = scratch + rows * kept * (dtype.itemsize + 8)
                assert ours <= pytorchs_bytes(dtype, rows, length), (rows, length, kept)


@pytest.mark.parametrize("length", [3_100_001, 10**8])
def test_the_sample_spans_the_row_in_order(length):
    # A stretch with no sample would overflow a leaf, if the row were sorted.
    indices = torch.tensor(
        [0, *plan_for(torch.float32, 1, length, length).sampled_indices(), length]
    )
    assert 0 <= indices.diff().min() <= indices.diff().max() <= 2 * length / (len(indices) - 2) + 1


@pytest.mark.parametrize(
    ("length", "kept", "is_read_in_place"),
    [(8192, 128, True), (8192, 129, False), (8193, 1, False)],
)
def test_a_few_columns_need_no_copy_if_they_can_be_pruned(length, kept, is_read_in_place):
    plan = _kernels.StableSortPlan(torch.float32, 2, length, kept, True, True, True, 132)
    assert plan.takes_any_layout == is_read_in_place
