"""Strides, alignment and `out=` in the linear layers."""

import pytest
import torch

import sortilege as sl
from tests.linear_cases import SHORT_DTYPES, assert_rounded, exact_linear, operands


def among_nans(tensor, offset, padding):
    """A copy with NaNs before it, between its rows and after it."""
    *rows, width = tensor.shape
    size = torch.Size(rows).numel() * (width + padding)
    memory = tensor.new_full((offset + size + 4096,), torch.nan)
    return memory[offset:][:size].view(*rows, width + padding)[..., :width].copy_(tensor)


LAYOUTS = {
    "odd_stride": lambda tensor: among_nans(tensor, 0, 1),
    "odd_offset": lambda tensor: among_nans(tensor, 1, 0),
    "padded": lambda tensor: among_nans(tensor, 8, 8 + -tensor.shape[-1] % 8),
    "transposed": lambda tensor: tensor.t().contiguous().t(),
    "every_other": lambda tensor: torch.stack([tensor, tensor * torch.nan], -1)[..., 0],
}


def assert_same(result, expected):
    """PyTorch's matmul may sum in another order for another alignment."""
    if result.is_cuda:
        assert torch.equal(result, expected)
    else:
        torch.testing.assert_close(result, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5, 48, 64), (130, 50, 7), (70, 304, 200), (2, 50_257, 72)])
def test_any_layout_gives_the_result_of_a_contiguous_copy(device, layout, shape):
    plain = operands(*shape, device)
    expected = sl.linear(*plain[:3], residual=plain[3])
    assert_rounded(expected, exact_linear(*plain))
    for moved in range(len(plain)):
        given = [LAYOUTS[layout](each) if i == moved else each for i, each in enumerate(plain)]
        assert_same(sl.linear(*given[:3], residual=given[3]), expected)

    x, weight = plain[0], plain[1][: shape[1] // 2 * 2]
    gated = sl.gated_linear(LAYOUTS[layout](x), LAYOUTS[layout](weight))
    assert_same(gated, sl.gated_linear(x, weight))


@pytest.mark.parametrize("dtype", [*SHORT_DTYPES, torch.float32])
@pytest.mark.parametrize("batch", [(), (6,), (2, 3)])
@pytest.mark.parametrize("addends", [[], ["bias"], ["residual"], ["bias", "residual"]])
def test_strides_add_no_rounding(device, dtype, batch, addends):
    x, weight, bias, residual = operands(torch.Size(batch).numel(), 96, 256, device, dtype)
    offered = {"bias": bias, "residual": residual.view(*batch, 96)}
    plain = {"x": x.view(*batch, 256), "weight": weight} | {name: offered[name] for name in addends}
    expected = sl.linear(**plain)
    assert_rounded(expected, exact_linear(**plain))
    for name, tensor in plain.items():
        axes_swapped = tensor.transpose(0, -1).contiguous().transpose(0, -1)
        for moved in [LAYOUTS["every_other"](tensor), axes_swapped]:
            assert torch.equal(sl.linear(**plain | {name: moved}), expected), name


def test_expanded_and_permuted_inputs(device):
    x, weight, bias, residual = operands(6, 16, 64, device)
    views = [
        (x[:1].expand(6, 64), weight, bias[:1].expand(16), residual[:1].expand(6, 16)),
        (x[:, :1].expand(6, 64), weight[:1].expand(16, 64), bias, residual[:, :1].expand(6, 16)),
        (x.view(2, 3, 64).transpose(0, 1), weight, bias, residual.view(2, 3, 16).transpose(0, 1)),
        (x.view(2, 3, 64)[:, -1:], weight, bias, residual.view(2, 3, 16)[:, -1:]),
        (x.flatten().unfold(0, 64, 8)[:6], weight, bias, residual),
    ]
    for given in views:
        assert_rounded(sl.linear(*given[:3], residual=given[3]), exact_linear(*given))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("tokens", [3, 300])
@pytest.mark.parametrize(
    "view",
    [
        lambda buffer: buffer[1:-1, 8:48],
        lambda buffer: buffer[1:-1, 1:41],
        lambda buffer: buffer[1:-1, ::2],
        lambda buffer: buffer.view(80, -1)[:40, 1:-1].T,
    ],
)
def test_a_strided_out_keeps_its_gaps(device, dtype, tokens, view):
    x, weight, bias, _ = operands(tokens, 40, 64, device)
    buffer = torch.full((tokens + 2, 80), 7, device=device, dtype=dtype)
    expected = buffer.clone()
    view(expected).copy_(sl.linear(x, weight, bias, out_dtype=dtype))
    out = view(buffer)
    assert sl.linear(x, weight, bias, out_dtype=dtype, out=out) is out
    assert torch.equal(buffer, expected)


def test_out_with_permuted_leading_axes(device):
    x, weight, _, residual = operands(6, 16, 64, device)
    x, out = x.view(3, 2, 64), residual.view(2, 3, 16).transpose(0, 1)
    assert torch.equal(sl.linear(x, weight, out=out), sl.linear(x, weight))


@pytest.mark.parametrize("overlapped", ["x", "weight", "bias", "residual", "residual_transposed"])
def test_out_may_overlap_an_input(device, overlapped):
    x, weight, _, residual = operands(1000, 1000, 1000, device)
    out = residual.clone()
    given = {"x": x, "weight": weight, "bias": x[0].clone(), "residual": residual}
    view = {"bias": out[0], "residual_transposed": out.T}.get(overlapped, out)
    name = overlapped.removesuffix("_transposed")
    expected = sl.linear(**{**given, name: view.clone()})
    assert_same(sl.linear(**{**given, name: view}, out=out), expected)


def test_inputs_are_not_written_and_out_counts_as_written(device):
    given = operands(9, 24, 64, device)
    copies = [each.clone() for each in given]
    out = torch.empty_like(given[3])
    sl.linear(*given[:3], residual=given[3], out=out)
    assert all(map(torch.equal, given, copies))
    assert out._version > 0
