"""sort_values refuses bad arguments by name, and writes nothing."""

import numpy as np
import pytest
import torch

import sortilege as sl


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x: {"x": x.tolist()}, TypeError, "x must be a tensor, got list"),
        (lambda x: {"x": x.to_sparse()}, TypeError, "x must be a dense tensor"),
        (lambda x: {"x": x.cfloat()}, TypeError, "x must be one of .*, got torch.complex64"),
        (lambda x: {"dim": 2}, ValueError, "dim must be from -2 to 1, got 2"),
        (lambda x: {"dim": -3}, ValueError, "dim must be from -2 to 1, got -3"),
        (lambda x: {"dim": True}, TypeError, "dim must be an int, got bool"),
        (lambda x: {"dim": None}, TypeError, "dim must be an int, got NoneType"),
        (lambda x: {"descending": "no"}, TypeError, "descending must be a bool, got str"),
        (lambda x: {"out": x.T}, ValueError, r"out must have shape \[2, 3\], got \[3, 2\]"),
        (lambda x: {"out": x.half()}, TypeError, "out must be torch.float32"),
        (lambda x: {"out": x.to("meta")}, ValueError, "out must be on"),
        (lambda x: {"out": (x, x)}, TypeError, "out must be a tensor, got tuple"),
        (lambda x: {"out": x[0].expand(2, 3)}, ValueError, "out must have memory of its own"),
        (lambda x: {"out": torch._neg_view(x)}, ValueError, "out must be a plain view"),
        (lambda x: {"x": x.clone().requires_grad_()}, ValueError, "out must be None when"),
    ],
)
def test_refusals(device, change, error, message):
    x = torch.tensor([[3.0, 2, 1], [6, 5, 4]], device=device)
    with pytest.raises(error, match=message):
        sl.sort_values(**{"x": x, "out": x, **change(x)})
    assert x.tolist() == [[3, 2, 1], [6, 5, 4]]


def test_too_long_a_row_is_refused_before_any_allocation(device):
    with pytest.raises(ValueError, match="at most 2147483647 elements along dim, got 2147483648"):
        sl.sort_values(torch.zeros(1, 1, device=device).expand(2**20, 2**31))


def test_a_numpy_dim(device):
    x = torch.tensor([[2, 0], [1, 3]], dtype=torch.int32, device=device)
    assert sl.sort_values(x, np.int64(0)).tolist() == [[1, 0], [2, 3]]
