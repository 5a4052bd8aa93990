"""The linear layers' results, against float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from tests.linear_cases import (
    ACTIVATIONS,
    SHORT_DTYPES,
    assert_rounded,
    exact_gated,
    exact_linear,
    operands,
)


def error_over_rounding(result, exact):
    return (result.double() - exact).norm() / (exact.to(result.dtype).double() - exact).norm()


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
@pytest.mark.parametrize("shape", [(1, 5120, 2048), (33, 512, 14_336), (300, 264, 1000)])
def test_the_error_is_that_of_rounding_once(device, dtype, shape):
    x, weight, bias, residual = operands(*shape, device, dtype)
    assert error_over_rounding(sl.linear(x, weight), exact_linear(x, weight)) <= 1.1
    fused = sl.linear(x, weight, bias, residual=residual)
    assert error_over_rounding(fused, exact_linear(x, weight, bias, residual)) <= 1.1
    for activation in ACTIVATIONS:
        gated = sl.gated_linear(x, weight, activation=activation)
        assert error_over_rounding(gated, exact_gated(x, weight, activation)) <= 1.1


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(0, 300), st.integers(0, 300), st.integers(0, 600)),
    dtype=st.sampled_from([*SHORT_DTYPES, torch.float32]),
    options=st.tuples(st.booleans(), st.booleans(), st.sampled_from([None, torch.float32])),
    activation=st.sampled_from(ACTIVATIONS),
)
def test_any_shape(device, shape, dtype, options, activation):
    x, weight, bias, residual = operands(*shape, device, dtype)
    has_bias, has_residual, out_dtype = options
    bias = bias if has_bias else None
    residual = residual.to(out_dtype or dtype) if has_residual else None
    result = sl.linear(x, weight, bias, residual=residual, out_dtype=out_dtype)
    assert result.dtype == (out_dtype or dtype)
    assert_rounded(result, exact_linear(x, weight, bias, residual))

    weight = weight[: len(weight) // 2 * 2]
    gated = sl.gated_linear(x, weight, activation=activation)
    assert gated.is_contiguous()
    assert_rounded(gated, exact_gated(x, weight, activation))


@pytest.mark.parametrize("batch", [(), (1,), (2, 3), (2, 1, 3), (2, 0)])
def test_leading_axes(device, batch):
    count = torch.Size(batch).numel()
    x, weight, bias, residual = operands(count, 32, 64, device)
    x, residual = x.view(*batch, 64), residual.view(*batch, 32)
    result = sl.linear(x, weight, bias, residual=residual)
    assert_rounded(result, exact_linear(x, weight, bias, residual))
    assert_rounded(sl.gated_linear(x, weight), exact_gated(x, weight))


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
@pytest.mark.parametrize("tokens", [1, 200])
def test_partial_sums_do_not_overflow(device, dtype, tokens):
    x = torch.full((tokens, 14_336), 256, device=device, dtype=dtype)
    weight = torch.full((16, 14_336), 256, device=device, dtype=dtype)
    weight[:, 7168:] = -256
    assert (sl.linear(x, weight) == 0).all()
    assert (sl.linear(x, weight, weight[:, 0] / 256) == 1).all()


def test_float32_output_keeps_what_float16_cannot(device):
    x = torch.tensor([[256, 1]], device=device, dtype=torch.float16)
    assert sl.linear(x, x, out_dtype=torch.float32).item() == 65_537
    assert sl.linear(x, x).item() == torch.inf


def test_no_depth_gives_zeros_or_the_addends(device):
    x, weight, bias, residual = operands(3, 6, 0, device)
    assert torch.equal(sl.linear(x, weight), torch.zeros_like(residual))
    assert torch.equal(sl.linear(x, weight, bias), bias.expand(3, 6))
    assert torch.equal(sl.linear(x, weight, residual=residual), residual)
    assert torch.equal(sl.gated_linear(x, weight), torch.zeros_like(residual[:, :3]))


@pytest.mark.parametrize("tokens", [3, 70, 500])
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_a_bad_row_spoils_no_other(device, tokens, poison):
    x, weight, _, _ = operands(tokens, 96, 200, device)
    for layer in [sl.linear, sl.gated_linear]:
        spoiled = x.clone()
        spoiled[1, 77] = poison
        result, expected = layer(spoiled, weight), layer(x, weight)
        assert not result[1].isfinite().any()
        result[1] = expected[1]
        assert torch.equal(result, expected)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gates_at_extreme_inputs(device, activation):
    gates = [-1e30, -1e4, -100, -20, -5, -1e-3, 0, 1e-20, 5, 20, 100, 1e4, 1e12]
    x = torch.tensor([[gate, 1] for gate in gates], device=device, dtype=torch.bfloat16)
    weight = torch.eye(2, device=device, dtype=torch.bfloat16)
    result = sl.gated_linear(x, weight, activation=activation)
    assert_rounded(result, exact_gated(x, weight, activation))


def test_float64_takes_the_portable_path(device):
    x, weight, bias, residual = operands(5, 6, 7, device, torch.float64)
    result = sl.linear(x, weight, bias, residual=residual)
    torch.testing.assert_close(result, exact_linear(x, weight, bias, residual))


@pytest.mark.gpu
def test_offsets_past_32_bits():
    ones = torch.ones(420_000, 8, device="cuda", dtype=torch.float16)
    result = sl.linear(ones, ones[:5120])
    assert (result[-1] == 8).all()
    assert result.amin() == 8 == result.amax()
    assert (sl.linear(ones, ones[:5120], residual=result, out=result)[-1] == 16).all()
    result[-1] = 2
    for x, weight in [(result, result[:1] / 256), (result[:1] / 256, result)]:
        assert sl.linear(x, weight).flatten()[-2:].tolist() == [5120, 640]
