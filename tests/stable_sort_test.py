"""What sort, argsort and topk return, on both paths."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from tests.sort_cases import KERNEL_DTYPES, assert_first, bits, random_bits
from tools.bench.values import MAKERS, make_values

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
both_directions = pytest.mark.parametrize("descending", [False, True])


def check(x, dim=-1, descending=False, ks=(1, 8, 100)):
    before, length = x.clone(), x.shape[dim] if x.dim() else 1
    result = sl.sort(x, dim, descending)
    assert_first(result, x, length, dim, descending)
    assert torch.equal(sl.argsort(x, dim, descending), result.indices)
    for k in sorted({min(k, length) for k in ks}):
        for is_sorted in [True, False]:
            top = sl.topk(x, k, dim, descending, is_sorted)
            assert_first(top, x, k, dim, descending, is_sorted)
            assert all(part.is_contiguous() for part in top)
    assert torch.equal(bits(x), bits(before))
    return result


def test_the_results_are_pytorchs_types(device):
    x = torch.tensor([2.0, 3, 1], device=device)
    assert type(sl.sort(x)) is type(x.sort())
    assert type(sl.topk(x, 2)) is type(x.topk(2))
    assert sl.topk(x, 2).indices.tolist() == [1, 0]
    assert all(sl.argsort(x, stable=given).tolist() == [2, 0, 1] for given in [True, False, None])


@both_directions
@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_random_bits_at_awkward_lengths(device, dtype, descending):
    for length in [0, 1, 2, 3, 31, 33, 255, 257, 1023, 1024, 1025, 10_007, 50_003]:
        x = random_bits(2 * length, dtype, device).view(2, length)
        check(x, descending=descending, ks=(0, 3, length // 2, length))


@pytest.mark.parametrize("name", MAKERS)
def test_each_distribution(device, name):
    check(make_values(name, 30_011, device), ks=(50, 2000))
    check(make_values(name, 9000, device).view(3, 3000), descending=True)
    check(make_values(name, 30_011, device).bfloat16(), descending=True, ks=(1000,))


@both_directions
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("copies", [1, 2000, 20_000])
def test_zeros_tie_and_keep_their_signs(device, copies, dtype, descending):
    x = torch.tensor([0.0, -0.0, -0.0, 0.0], dtype=dtype, device=device).repeat(copies)
    values, indices = check(x, descending=descending, ks=(3, 1500))
    assert torch.equal(indices, torch.arange(len(x), device=device))
    assert torch.equal(bits(values), bits(x))


@both_directions
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [32, 129, 5000, 100_000])
def test_nans_of_either_sign_tie_as_the_largest(device, length, dtype, descending):
    x = torch.randn(length, device=device).to(dtype)
    places = torch.randperm(length)[:6].sort().values
    largest = torch.iinfo(bits(x).dtype).max
    bits(x)[places] = torch.tensor([-1, largest, -2, -1, largest - 1, -3]).to(bits(x))
    indices = check(x, descending=descending, ks=(4, length - 3)).indices
    assert (indices[:6] if descending else indices[-6:]).tolist() == places.tolist()


@both_directions
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_pattern(device, dtype, descending):
    x = (torch.randperm(2 << 16, device=device) % 2**16 - 2**15).short().view(dtype)
    check(x, descending=descending, ks=(1000, 70_000))
    check(x.view(-1, 512), descending=descending)


@both_directions
@pytest.mark.parametrize("length", [9, 700, 20_000])
def test_rows_of_one_value_at_an_end_of_the_range(device, length, descending):
    # The kernels pad with the last key, and mark absent elements with the first.
    ends = [0, 1, -1, 2**31 - 1, -(2**31), 0x7F800000, 0x7F800001, -0x800000, -0x7FFFFF]
    x = torch.tensor(ends, dtype=torch.int32, device=device)[:, None].repeat(1, length)
    for rows in [x, x.view(torch.float32), x.view(torch.float32).half()]:
        check(rows, descending=descending, ks=(5, length - 1))


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.int64, torch.int16, torch.int8, torch.uint8, torch.bool]
)
def test_dtypes_that_have_no_kernel(device, dtype):
    x = random_bits(5000, torch.uint8 if dtype == torch.bool else dtype, device)
    for descending in [False, True]:
        check(x > 100 if dtype == torch.bool else x, descending=descending)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    "shape", [(), (0, 3), (3, 0), (1, 1), (5, 7, 9), (2, 600, 1, 3), (3, 20_001), (70_000, 2)]
)
def test_any_dimension_of_any_layout(device, shape, dtype):
    x = make_values("specials", math.prod(shape) + 1, device)[1:].to(dtype).view(shape)
    views = [x, x.permute(tuple(reversed(range(len(shape)))))]
    if shape:
        views += [x[..., ::2], x[:1].expand(shape), x.movedim(0, -1)]
    for view in views:
        for dim in range(max(len(shape), 1)):
            check(view, dim, descending=dim == 0, ks=(2,))


def test_a_tensor_with_no_axis_keeps_its_value_at_any_k(device):
    for k in [0, 1]:
        values, indices = sl.topk(torch.tensor(2.5, device=device), k)
        assert (values.tolist(), indices.tolist()) == (2.5, 0)


def test_results_are_laid_out_as_pytorchs_are(device):
    x = torch.randn(4, 5, 6, device=device)
    for view in [x, x.transpose(0, 2), x.permute(1, 2, 0), x[:, ::2]]:
        for dim in range(3):
            for ours, theirs in zip(sl.sort(view, dim), view.sort(dim), strict=True):
                assert ours.stride() == theirs.stride()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [777, 30_001])
def test_each_alignment(device, length, dtype):
    x = random_bits(length + 8, dtype, device)
    for start in range(8):
        check(x[start:][:length], ks=(9, 2000))


@settings(max_examples=60)
@given(
    rows=st.integers(1, 150),
    length_bits=st.floats(0, 15),
    kept_share=st.floats(0, 1),
    name=st.sampled_from(list(MAKERS)),
    dtype=st.sampled_from(KERNEL_DTYPES),
    descending=st.booleans(),
)
def test_random_cases(device, rows, length_bits, kept_share, name, dtype, descending):
    rows, length = rows if device == "cuda" else 1 + rows % 3, int(2**length_bits)
    torch.manual_seed(length)
    x = make_values(name, rows * length + 9, device)[9:]
    x = bits(x) if dtype == torch.int32 else x.to(dtype)
    check(x.view(rows, length), descending=descending, ks=(int(length**kept_share),))


@both_directions
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("k", [1, 20])
def test_topk_takes_the_earliest_of_any_number_of_ties(device, k, dtype, descending):
    for ties in range(1, 20):
        places = torch.randperm(1000, device=device)
        x = torch.zeros(1000, dtype=dtype, device=device)
        x[places[: k - 1 + ties]] = 1
        x[places[: k - 1]] = 2
        x = x if descending else -x
        assert_first(sl.topk(x, k, largest=descending), x, k, descending=descending)


@both_directions
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int8])
@pytest.mark.parametrize("k", [1, 3, 40])
def test_topk_of_long_rows_with_few_values(device, k, dtype, descending):
    # Each row has one value nearly throughout, so whole stretches tie or are all NaN.
    levels = torch.tensor([torch.nan, -torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1.0])
    levels = (levels if dtype.is_floating_point else torch.arange(-3, 4)).to(device, dtype)
    for length, others in [(256 * k, 2 * k), (256 * k + 9, k), (70_001, 2 * k), (70_001, 3000)]:
        x = levels[:, None].repeat(1, length)
        x[:, torch.randint(length, (others,))] = levels[torch.randint(7, (7, others))]
        x[::2, -1] = levels[:4]
        assert_first(sl.topk(x, k, largest=descending), x, k, descending=descending)
        assert_first(sl.topk(x.T, k, 0, descending), x.T, k, 0, descending)


def test_a_lazily_negated_view(device):
    x = torch.randn(20_000, device=device)
    assert_first(sl.topk(torch._neg_view(x), 5), -x, 5, descending=True)
