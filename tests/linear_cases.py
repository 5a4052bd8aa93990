"""Inputs for the linear layers, and their results in float64."""

import math

import torch

SHORT_DTYPES = [torch.float16, torch.bfloat16]
ACTIVATIONS = ["silu", "gelu_tanh"]


def operands(tokens, features, depth, device, dtype=torch.bfloat16):
    """x, a weight, a bias and a residual. The product has a variance of about 1."""
    x, weight = (
        torch.randn(tokens, depth, device=device),
        torch.randn(features, depth, device=device),
    )
    bias, residual = (
        torch.randn(features, device=device),
        torch.randn(tokens, features, device=device),
    )
    return [each.to(dtype) for each in [x, weight / math.sqrt(max(depth, 1)), bias, residual]]


def exact_linear(x, weight, bias=None, residual=None):
    addends = [addend.double() for addend in [bias, residual] if addend is not None]
    return sum(addends, x.double() @ weight.double().T)


def exact_gated(x, weight, activation="silu"):
    gate, up = exact_linear(x, weight).tensor_split(2, -1)
    if activation == "silu":
        return gate / (1 + (-gate).exp()) * up
    return gate / 2 * (1 + (math.sqrt(2 / math.pi) * (gate + 0.044715 * gate**3)).tanh()) * up


def assert_rounded(result, exact):
    """Each element is off by no more than its rounding, and float32's error in a sum near 1."""
    assert result.shape == exact.shape
    tolerance = max(torch.finfo(result.dtype).eps / 2, 1e-5)
    torch.testing.assert_close(result.double(), exact, rtol=tolerance, atol=1e-4)


def same_bits(first, second):
    integers = {2: torch.int16, 4: torch.int32}[first.itemsize]
    return torch.equal(first.view(integers), second.view(integers))
