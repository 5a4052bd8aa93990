"""The sorts under torch.compile, torch.export, autograd and torch.func."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import sortilege as sl


@pytest.fixture(autouse=True)
def _forget_compilations():
    torch.compiler.reset()


def test_one_compilation_serves_every_length(device):
    def sort_twice(x):
        return sl.sort_values(x) * 2, sl.sort_values(x, 0, True, out=x)

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(sort_twice, fullgraph=True, dynamic=True, backend=counter)
    for length in [100_000, 7, 15_000]:
        x = torch.randn(length, device=device)
        expected = x.sort().values
        doubled, _ = compiled(x)
        assert torch.equal(doubled, expected * 2)
        assert torch.equal(x, expected.flip(0))
    assert counter.frame_count == 1


def test_one_compilation_serves_every_shape_and_k_with_gradients(device):
    def loss(x, k, module):
        top = module.topk(x, k)
        values, indices = module.sort(x.T, 0, True)
        return (top.values * top.indices).sum() + (values * (indices + module.argsort(x).T)).sum()

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend=counter)
    for rows, length, k in [(3, 500, 7), (5, 20, 2), (2, 1000, 900)]:
        x = torch.randperm(rows * length, device=device).view(rows, -1).float().requires_grad_()
        ours, theirs = compiled(x, k, sl), loss(x, k, torch)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
        assert torch.equal(*(torch.autograd.grad(each, x)[0] for each in [ours, theirs]))
    assert counter.frame_count == 1


def test_a_saved_export_runs_at_any_length_and_has_gradients(device):
    class Sorter(torch.nn.Module):
        def forward(self, x):
            return sl.sort_values(x, descending=True), sl.topk(x, 3).indices, sl.sort(x).values

    saved, length = io.BytesIO(), {0: torch.export.Dim("length")}
    given = (torch.randn(20, device=device),)
    torch.export.save(torch.export.export(Sorter(), given, dynamic_shapes=[length]), saved)
    x = torch.randn(20_000, device=device, requires_grad=True)
    result, top, rising = torch.export.load(io.BytesIO(saved.getvalue())).module()(x)
    assert torch.equal(result, x.sort(descending=True).values)
    assert torch.equal(top, x.topk(3).indices)
    assert torch.equal(rising, result.flip(0))
    assert result.requires_grad
    assert rising.requires_grad


def test_opcheck(device):
    x = torch.randn(5, 16, device=device)
    operators = torch.ops.sortilege
    torch.library.opcheck(operators.sort_values_into.default, (torch.empty_like(x), x, 0, True))
    torch.library.opcheck(operators.sort_values.default, (x.T.requires_grad_(), -1, False))
    for view in [x, x.T, x.T[::2], x[:1].expand(3, 16)]:
        view = view.detach().requires_grad_()
        torch.library.opcheck(operators.sort.default, (view, -2, True))
        torch.library.opcheck(operators.argsort.default, (view, -1, False))
        torch.library.opcheck(operators.topk.default, (view, 1, -1, True, True))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("shape", "dim"), [((), 0), ((20_000,), 0), ((40, 3), 0), ((3, 5000), 1)])
def test_gradients_are_those_of_the_stable_sort(device, shape, dim, descending):
    values = torch.tensor([0.0, -0.0, 1, -1, torch.nan, -torch.nan])
    x = values[torch.randint(len(values), shape)].requires_grad_()
    weights = torch.randn(shape)
    expected = x.sort(dim=dim, descending=descending, stable=True).values
    given, k = x.to(device), min(shape[dim], 7) if shape else 1

    def gradient(result):
        count = result.shape[dim] if shape else None
        used = weights.narrow(dim, 0, count) if shape else weights
        return torch.autograd.grad(result.cpu(), x, used, retain_graph=True)[0]

    assert torch.equal(gradient(sl.sort_values(given, dim, descending)), gradient(expected))
    assert torch.equal(gradient(sl.sort(given, dim, descending).values), gradient(expected))
    top = sl.topk(given, k, dim, descending)
    first = expected.narrow(dim, 0, k) if shape else expected
    assert torch.equal(gradient(top.values), gradient(first))
    assert not top.indices.requires_grad


def test_second_derivatives():
    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: sl.sort_values(x) ** 2, x)
    assert torch.autograd.gradgradcheck(lambda x: sl.sort(x, 0).values ** 2, x)
    assert torch.autograd.gradgradcheck(lambda x: sl.topk(x, 2).values ** 2, x)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms_work_or_raise(device):
    x = torch.randn(30, 4, device=device)
    assert torch.equal(torch.vmap(sl.sort_values, in_dims=1)(x), x.T.sort().values)
    assert torch.equal(torch.vmap(lambda row: sl.topk(row, 2).indices)(x), x.topk(2).indices)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(sl.sort_values, (x,), (x,))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: sl.sort_values(x)[0, 0])(x)
