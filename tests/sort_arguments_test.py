"""The sorts refuse bad arguments by name, and write nothing."""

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


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sl.sort(x.tolist()), TypeError, "x must be a tensor, got list"),
        (lambda x: sl.sort(x, 2), ValueError, "dim must be from -2 to 1, got 2"),
        (lambda x: sl.sort(x, stable="yes"), TypeError, "stable must be a bool, got str"),
        (lambda x: sl.argsort(x, 0, 1), TypeError, "descending must be a bool, got int"),
        (lambda x: sl.argsort(x.cfloat()), TypeError, "x must be one of"),
        (lambda x: sl.topk(x, 4), ValueError, "k must be from 0 to .* which is 3, got 4"),
        (lambda x: sl.topk(x, 3, 0), ValueError, "k must be from 0 to .* which is 2, got 3"),
        (lambda x: sl.topk(x, -1), ValueError, "k must be from 0 to .* got -1"),
        (lambda x: sl.topk(x[0, 0], 2), ValueError, "which is 1, got 2"),
        (lambda x: sl.topk(x, 2.0), TypeError, "k must be an int, got float"),
        (lambda x: sl.topk(x, x[0, 0].int()), TypeError, "k must be an int, got Tensor"),
        (lambda x: sl.topk(x, 1, largest=None), TypeError, "largest must be a bool, got NoneType"),
        (lambda x: sl.topk(x, 1, sorted=0), TypeError, "sorted must be a bool, got int"),
    ],
)
def test_refusals_with_indices(device, call, error, message):
    with pytest.raises(error, match=message):
        call(torch.zeros(2, 3, device=device))


@pytest.mark.parametrize("function", [sl.sort_values, sl.sort, sl.argsort, lambda x: sl.topk(x, 1)])
def test_too_long_a_row_is_refused_before_any_allocation(device, function):
    with pytest.raises(ValueError, match="at most 2147483647 elements along dim, got 2147483648"):
        function(torch.zeros(1, 1, device=device).expand(2**20, 2**31))


def test_a_numpy_dim(device):
    x = torch.tensor([[2, 0], [1, 3]], dtype=torch.int32, device=device)
    assert sl.sort_values(x, np.int64(0)).tolist() == [[1, 0], [2, 3]]
