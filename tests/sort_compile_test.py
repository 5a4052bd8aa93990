"""sort_values under torch.compile, torch.export, autograd and torch.func."""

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


def test_a_saved_export_runs_at_any_length_and_has_gradients(device):
    class Sorter(torch.nn.Module):
        def forward(self, x):
            return sl.sort_values(x, descending=True)

    saved, length = io.BytesIO(), {0: torch.export.Dim("length")}
    given = (torch.randn(20, device=device),)
    torch.export.save(torch.export.export(Sorter(), given, dynamic_shapes=[length]), saved)
    x = torch.randn(20_000, device=device, requires_grad=True)
    result = torch.export.load(io.BytesIO(saved.getvalue())).module()(x)
    assert torch.equal(result, x.sort(descending=True).values)
    assert result.requires_grad


def test_opcheck(device):
    x = torch.randn(5, 16, device=device)
    operators = torch.ops.sortilege
    torch.library.opcheck(operators.sort_values_into.default, (torch.empty_like(x), x, 0, True))
    torch.library.opcheck(operators.sort_values.default, (x.T.requires_grad_(), -1, False))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("shape", "dim"), [((), 0), ((20_000,), 0), ((40, 3), 0), ((3, 5000), 1)])
def test_gradients_are_those_of_the_stable_sort(device, shape, dim, descending):
    values = torch.tensor([0.0, -0.0, 1, -1, torch.nan, -torch.nan])
    x = values[torch.randint(len(values), shape)].requires_grad_()
    weights = torch.randn(shape)
    expected = x.sort(dim=dim, descending=descending, stable=True).values
    result = sl.sort_values(x.to(device), dim, descending).cpu()
    assert torch.equal(*(torch.autograd.grad(each, x, weights)[0] for each in [result, expected]))


def test_second_derivatives():
    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: sl.sort_values(x) ** 2, x)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms_work_or_raise(device):
    x = torch.randn(30, 4, device=device)
    assert torch.equal(torch.vmap(sl.sort_values, in_dims=1)(x), x.T.sort().values)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(sl.sort_values, (x,), (x,))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: sl.sort_values(x)[0, 0])(x)
