"""What sort_values returns, on both paths."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from tests.sort_cases import KERNEL_DTYPES, assert_sorted, bits, random_bits
from tools.bench.values import MAKERS, make_values

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
both_directions = pytest.mark.parametrize("descending", [False, True])


def check(x, dim=-1, descending=False):
    before = x.clone()
    result = sl.sort_values(x, dim, descending)
    assert_sorted(result, before, dim, descending)
    assert result.is_contiguous()
    assert torch.equal(bits(x), bits(before))
    return result


@both_directions
@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_random_bits_at_awkward_lengths(device, dtype, descending):
    for length in [0, 1, 2, 3, 127, 128, 129, 1023, 1024, 1025, 10_007, 100_003]:
        for rows in [1, 2]:
            check(
                random_bits(rows * length, dtype, device).view(rows, length), descending=descending
            )


@pytest.mark.parametrize("name", MAKERS)
def test_each_distribution(device, name):
    for length in [4001, 50_021]:
        check(make_values(name, length, device), descending=length < 5000)
    check(make_values(name, 9000, device).view(3, 3000))


@both_directions
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [32, 129, 5000, 10**6])
def test_nans_with_the_sign_bit_are_the_largest(device, length, dtype, descending):
    x = torch.randn(length, device=device).to(dtype)
    bits(x)[torch.randperm(length)[:6]] = -1
    result = check(x, descending=descending)
    assert (bits(result)[:6] if descending else bits(result)[-6:]).tolist() == [-1] * 6


@pytest.mark.parametrize("dtype", FLOATS)
def test_infinity_comes_before_nan(device, dtype):
    result = check(torch.tensor([math.inf, 3, math.nan, -1], device=device, dtype=dtype))
    assert result[:3].tolist() == [-1, 3, math.inf]


@both_directions
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_pattern(device, dtype, descending):
    x = (torch.randperm(3 << 16, device=device) % 2**16 - 2**15).short().view(dtype)
    check(x, descending=descending)


@both_directions
@pytest.mark.parametrize("copies", [1, 20_000])
def test_the_ends_of_the_key_range(device, copies, descending):
    ends = [0, 1, -1, 2**31 - 1, -(2**31), 0x7F800000, 0x7F800001, -0x800000, -0x7FFFFF]
    x = torch.tensor(ends, dtype=torch.int32, device=device).repeat(copies)
    check(x, descending=descending)
    check(x.view(torch.float32), descending=descending)


@pytest.mark.parametrize("length", [1000, 100_000])
def test_zeros_and_nans_come_in_the_same_order_on_every_run(device, length):
    x = make_values("specials", length, device)
    first = bits(sl.sort_values(x))
    assert all(torch.equal(bits(sl.sort_values(x)), first) for _ in range(5))


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.int64, torch.int16, torch.int8, torch.uint8, torch.bool]
)
def test_dtypes_that_have_no_kernel(device, dtype):
    x = random_bits(5000, torch.uint8 if dtype == torch.bool else dtype, device)
    check(x > 100 if dtype == torch.bool else x)


@settings(max_examples=60)
@given(
    length=st.integers(1, 60_000),
    names=st.lists(st.sampled_from(list(MAKERS)), min_size=1, max_size=3),
    is_shuffled=st.booleans(),
    dtype=st.sampled_from(KERNEL_DTYPES),
    descending=st.booleans(),
    offset=st.integers(0, 7),
)
def test_mixtures(device, length, names, is_shuffled, dtype, descending, offset):
    torch.manual_seed(length)
    length *= 1 if device == "cpu" else 1 + length % 40
    parts = [bits(make_values(name, length // len(names) + 8, device)) for name in names]
    x = torch.cat(parts).view(torch.int32 if dtype == torch.int32 else torch.float32).to(dtype)
    if is_shuffled:
        x = x[torch.randperm(len(x), device=device)]
    check(x[offset:], descending=descending)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [777, 30_001])
def test_each_alignment_of_input_and_output(device, length, dtype):
    x = random_bits(length + 8, dtype, device)
    for start in range(8):
        buffer = torch.full_like(x, 7)
        out = buffer[7 - start :][:length]
        assert sl.sort_values(x[start:][:length], out=out) is out
        assert_sorted(out, x[start:][:length])
        assert (buffer[: 7 - start] == 7).all()
        assert (buffer[7 - start + length :] == 7).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [777, 30_001])
def test_strided_out_leaves_its_gaps(device, length, dtype):
    x = random_bits(2 * length, dtype, device)
    for row in [x[:length], x[1::2], x[:1].expand(length)]:
        before, buffer = row.clone(), torch.full_like(x, 7)
        sl.sort_values(row, out=buffer[::2])
        assert_sorted(buffer[::2], before)
        assert (buffer[1::2] == 7).all()
        assert torch.equal(bits(row), bits(before))


@pytest.mark.parametrize("name", ["normal", "half_zeros", "nested"])
@pytest.mark.parametrize("length", [777, 100_001])
def test_out_may_be_the_input(device, length, name):
    row = make_values(name, length, device)
    for x in [row.clone(), row.clone()[::2], row.bfloat16()]:
        before, version = x.clone(), x._version
        assert_sorted(sl.sort_values(x, out=x), before)
        assert x._version > version


def test_out_may_be_the_transpose_of_the_input(device):
    out = torch.randn(1500, 1500, device=device)
    before = out.T.clone()
    assert_sorted(sl.sort_values(out.T, 0, out=out), before, 0)


@pytest.mark.parametrize("shift", [1, 700, 1500])
def test_out_may_overlap_other_rows(device, shift):
    buffer = torch.randn(1000 * 700 + shift, device=device)
    x, out = buffer[:-shift].view(1000, 700), buffer[shift:].view(1000, 700)
    before = x.clone()
    assert_sorted(sl.sort_values(x, out=out), before)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0), (1, 1), (5, 7, 9), (3, 20_001), (70_000, 2)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_any_dimension(device, shape, dtype):
    x = torch.randn(shape, device=device).to(dtype)
    for dim in range(-max(len(shape), 1), max(len(shape), 1)):
        check(x, dim, descending=dim < 0)
        check(x.permute(tuple(reversed(range(len(shape))))), dim)
        out = x.clone()
        assert_sorted(sl.sort_values(out, dim, out=out), x, dim)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(256, 600), (257, 600), (2048, 64), (2048, 65), (2049, 3)])
def test_columns_on_each_side_of_the_limits_for_interleaving(device, shape, dtype):
    x = random_bits(shape[0] * shape[1], dtype, device).view(shape)
    expected = check(x, 0)
    assert torch.equal(bits(sl.sort_values(x, 0, out=x)), bits(expected))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rows", [1, 3, 1000])
@pytest.mark.parametrize("length", [2, 201, 2048, 2049])
def test_rows_with_gaps_on_each_side_of_the_limit_for_copies(device, length, rows, dtype):
    x = make_values("specials", rows * 2 * length, device).to(dtype).view(rows, 2 * length)
    for view in [x[:, 1::2], x[:, 1 : length + 1], x.view(-1, rows)[:length].T]:
        assert torch.equal(bits(check(view)), bits(sl.sort_values(view.contiguous())))
    before, out = x[:, ::2].clone(), x.view(2, rows, length)[0]
    assert_sorted(sl.sort_values(x[:, ::2], out=out), before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [100, 3000, 15_000, 40_001])
def test_a_row_has_the_same_bits_alone_in_a_batch_and_in_place(device, length, dtype):
    x = make_values("specials", 70 * length, device).to(dtype).view(70, length)
    together = check(x)
    assert torch.equal(bits(sl.sort_values(x[5])), bits(together[5]))
    assert torch.equal(bits(sl.sort_values(x.T.contiguous(), 0)), bits(together.T))
    assert torch.equal(bits(sl.sort_values(x, out=x)), bits(together))


def test_a_lazily_negated_view(device):
    x = torch.randn(20_000, device=device)
    assert torch.equal(sl.sort_values(torch._neg_view(x)), (-x).sort().values)
