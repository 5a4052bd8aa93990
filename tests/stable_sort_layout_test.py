"""The sorts on the GPU in each layout: what is read in place or copied, and with what memory."""

import math

import pytest
import torch

import sortilege as sl
from sortilege import _kernels, _sorting_launch
from tests.sort_cases import (
    Guarded,
    assert_first,
    assert_sorted,
    bits,
    each_width,
    random_bits,
    specials,
)
from tools.bench.memory import peak_bytes

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("return_memory")]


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
    for shape in [(2, 2, 2049), (2, 2049, 2), (3, 3, 1500), (1, 1500, 5), (2, 65, 33)]:
        x = random_bits(6 * math.prod(shape), dtype, "cuda")
        dense, wide = x[: math.prod(shape)].view(shape), x.view(shape[0], 2 * shape[1], -1)
        for view in [dense, wide[:, ::2, 1::3], dense[:1, :, :1].expand(shape)]:
            guarded = Guarded()
            out = guarded.output(view.numel(), dtype).view(view.mT.shape)
            assert _kernels.copy_if_transposed(view.mT, out)
            assert torch.equal(bits(out), bits(view).mT)
            assert guarded.are_intact()


def test_other_copies_are_left_to_pytorch():
    x = torch.ones(4, 6, 30, 40, device="cuda")
    tiny = x.view(-1, 2, 3).mT  # There could be more of these than a grid has blocks.
    for source in [x, x[..., ::2], x[..., 1:], x[:, 1:].mT, tiny]:
        target = source.new_zeros(source.shape)
        assert not _kernels.copy_if_transposed(source, target)
        assert not target.any()
    assert not _kernels.copy_if_transposed(x.mT, torch.empty_like(x).mT)
    with pytest.raises(ValueError, match="a target like the source"):
        _kernels.copy_if_transposed(x.mT, torch.empty_like(x))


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
        assert_sorted(sl.sort_values(view, dim), view, dim)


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
def test_a_slice_of_very_long_rows_takes_no_copy(dtype):
    view = specials(4, 2**20, dtype)[::2]
    assert_first(sl.topk(view, 50), view, 50, descending=True)
    assert peak_bytes(lambda: sl.topk(view, 50)) < view.nbytes // 100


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
def test_rows_that_are_read_where_they_lie_take_no_memory_but_their_results(dtype):
    for view, dim in [*scattered_rows(dtype), *((view, -1) for view in spaced_rows(dtype))]:
        results = (8 + view.itemsize) * view.numel() // view.shape[dim]
        assert peak_bytes(lambda: sl.topk(view, 1, dim)) == results  # noqa: B023


@each_width
def test_values_of_short_rows_take_no_memory_but_their_results(dtype):
    x = specials(300, 4096, dtype)
    for view in [x[:, ::2], x[:, 1:2049], x.T, x[0, ::2]]:
        assert peak_bytes(lambda: sl.sort_values(view)) == view.nbytes  # noqa: B023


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


@pytest.mark.sanitize
@each_width
@pytest.mark.parametrize(
    ("length", "inner", "k"),
    [(5001, 3, 37), (8193, 3, 37), (7001, 3, 1100), (9001, 35, 9), (9001, 35, 700)],
)
def test_few_results_of_long_columns_are_written_in_place(length, inner, k, dtype):
    x = specials(2, length * inner, dtype).view(2, length, inner)
    for view in [x, x[:, 1:], x.mT.contiguous().mT]:
        for is_sorted in [True, False]:
            top = sl.topk(view, k, 1, sorted=is_sorted)
            assert_first(top, view, k, 1, descending=True, is_sorted=is_sorted)


@each_width
def test_a_topk_of_whole_columns_holds_its_results_once(dtype):
    x = specials(6, 9000, dtype).T
    assert peak_bytes(lambda: sl.topk(x, 50, 0)) == 6 * 50 * (8 + x.itemsize)


@each_width
def test_a_small_gpu_sorts_a_few_long_columns_in_any_order_of_axes(dtype, monkeypatch):
    # Only there does a network get so few rows of this length. No other test has this shape.
    monkeypatch.setattr(_sorting_launch, "_multiprocessors", lambda _: 8)
    x = specials(2, 8209 * 3, dtype).view(2, 8209, 3)
    for view in [x, x.permute(2, 1, 0)]:
        assert_first(sl.sort(view, 1), view, 8209, 1)
