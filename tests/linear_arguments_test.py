"""The linear layers refuse bad arguments, and name the cause."""

import pytest
import torch

import sortilege as sl


def ones(*shape):
    return torch.ones(shape, dtype=torch.bfloat16)


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (TypeError, "x must be a tensor, got list", lambda: {"x": [1.0]}),
        (TypeError, "x must be float32, .* got torch.int64", lambda: {"x": ones(3, 8).long()}),
        (TypeError, "x must be a dense tensor", lambda: {"x": ones(3, 8).to_sparse()}),
        (ValueError, r"x must have shape \[..., 8\].* got \[3, 4\]", lambda: {"x": ones(3, 4)}),
        (ValueError, r"x must have shape \[..., 8\].* got \[\]", lambda: {"x": ones()}),
        (TypeError, "weight must be a tensor, got NoneType", lambda: {"weight": None}),
        (ValueError, r"weight must have shape \[N, K\], got \[8\]", lambda: {"weight": ones(8)}),
        (ValueError, "weight must be on .* got meta", lambda: {"weight": ones(4, 8).to("meta")}),
        (
            TypeError,
            "weight must be .* like x, got torch.float16",
            lambda: {"weight": ones(4, 8).half()},
        ),
        (TypeError, "bias must be a tensor, got bool", lambda: {"bias": True}),
        (ValueError, r"bias must have shape \[4\], got \[1, 4\]", lambda: {"bias": ones(1, 4)}),
        (TypeError, "bias must be .* like x, got torch.float32", lambda: {"bias": ones(4).float()}),
        (
            ValueError,
            r"residual must have shape \[3, 4\], got \[4\]",
            lambda: {"residual": ones(4)},
        ),
        (
            TypeError,
            "residual must be .* like the result",
            lambda: {"residual": ones(3, 4).float()},
        ),
        (TypeError, "out_dtype must be .* got torch.float16", lambda: {"out_dtype": torch.float16}),
        (TypeError, "out_dtype must be .* got 'float32'", lambda: {"out_dtype": "float32"}),
        (ValueError, r"out must have shape \[3, 4\], got \[4, 3\]", lambda: {"out": ones(4, 3)}),
        (TypeError, "out must be .* like the result", lambda: {"out": ones(3, 4).float()}),
        (ValueError, "out must have memory of its own", lambda: {"out": ones(4).expand(3, 4)}),
        (
            ValueError,
            "out must be None when it or an input needs a gradient",
            lambda: {"bias": ones(4).requires_grad_(), "out": ones(3, 4)},
        ),
        (
            ValueError,
            "M, N and K of at most 2000000000, got 2147483648, 0 and 8",
            lambda: {"x": ones(8).expand(2**31, 8), "weight": ones(0, 8)},
        ),
    ],
)
def test_linear(device, error, message, changes):
    with torch.device(device):
        arguments = {"x": ones(3, 8), "weight": ones(4, 8), **changes()}
    with pytest.raises(error, match=message):
        sl.linear(**arguments)


def test_gated_linear(device):
    x, weight = ones(3, 8).to(device), ones(4, 8).to(device)
    with pytest.raises(ValueError, match=r"weight must have shape \[2 \* H, K\], got \[3, 8\]"):
        sl.gated_linear(x, weight[:3])
    with pytest.raises(ValueError, match=r"activation must be one of .*gelu_tanh.* got 'gelu'"):
        sl.gated_linear(x, weight, activation="gelu")
    with pytest.raises(TypeError, match=r"weight must be torch\.bfloat16 like x"):
        sl.gated_linear(x, weight.float())


def test_meta_tensors_give_shapes():
    x, weight = ones(2, 3, 8).to("meta"), ones(4, 8).to("meta")
    assert sl.linear(x, weight).shape == (2, 3, 4)
    assert sl.gated_linear(x, weight).shape == (2, 3, 2)
