"""Gradients, autocast and torch.func through the linear layers."""

import functools

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

import sortilege as sl
from tests.linear_cases import ACTIVATIONS, SHORT_DTYPES, exact_gated, operands


def gradients(layer, inputs, wanted):
    leaves = [each.detach().requires_grad_(i in wanted) for i, each in enumerate(inputs)]
    result = layer(*leaves)
    seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    return torch.autograd.grad(result, [leaves[i] for i in wanted], seed.to(result))


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
@pytest.mark.parametrize("out_dtype", [None, torch.float32])
@pytest.mark.parametrize("wanted", [[0, 1, 2, 3], [0], [1], [2], [3]])
def test_gradients_are_those_of_f_linear(device, dtype, out_dtype, wanted):
    x, weight, bias, residual = operands(24, 40, 72, device, dtype)
    inputs = [x.view(2, 12, 72), weight, bias, residual.view(2, 12, 40).to(out_dtype or dtype)]
    torch.testing.assert_close(
        gradients(lambda *a: sl.linear(*a[:3], residual=a[3], out_dtype=out_dtype), inputs, wanted),
        gradients(lambda *a: F.linear(*a[:3]) + a[3], inputs, wanted),
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gated_gradients(device, activation):
    inputs = operands(24, 48, 72, device, torch.float16)[:2]
    ours = gradients(functools.partial(sl.gated_linear, activation=activation), inputs, [0, 1])
    exact = gradients(functools.partial(exact_gated, activation=activation), inputs, [0, 1])
    torch.testing.assert_close(ours, exact, rtol=5e-3, atol=1e-2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("batch", [(), (6,), (2, 3)])
@pytest.mark.parametrize(
    "layer",
    [
        lambda x, weight, bias, _: sl.linear(x, weight, bias),
        lambda x, weight, _, residual: sl.linear(x, weight, residual=residual),
        lambda x, weight, bias, residual: sl.linear(x, weight, bias, residual=residual),
        lambda x, weight, bias, _: sl.linear(x, weight, bias, out_dtype=torch.float32),
        lambda x, weight, *_: sl.gated_linear(x, weight),
    ],
)
def test_a_result_may_be_changed_in_place(device, dtype, batch, layer):
    x, weight, bias, residual = operands(torch.Size(batch).numel(), 24, 64, device, dtype)
    inputs = [x.view(*batch, 64), weight, bias, residual.view(*batch, 24)]
    torch.testing.assert_close(
        gradients(lambda *a: layer(*a).relu_(), inputs, [0, 1]),
        gradients(lambda *a: layer(*a).relu(), inputs, [0, 1]),
    )


@pytest.mark.parametrize("batch", [(), (3,), (2, 2), (0,)])
def test_gradcheck(batch):
    x, weight, bias, residual = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(*batch, 5), (4, 5), (4,), (*batch, 4)]
    )
    for check in [torch.autograd.gradcheck, torch.autograd.gradgradcheck]:
        assert check(lambda *a: sl.linear(*a[:3], residual=a[3]), [x, weight, bias, residual])
        assert check(lambda *a: sl.linear(*a), [x, weight])
    for activation in ACTIVATIONS:
        gated = functools.partial(sl.gated_linear, activation=activation)
        assert torch.autograd.gradcheck(gated, [x, weight])


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
def test_autocast_lowers_the_factors_and_never_the_residual(device, dtype):
    x, weight, bias, residual = operands(5, 16, 64, device, torch.float32)
    lowered = [each.to(dtype) for each in [x, weight, bias]]
    other = residual.to(SHORT_DTYPES[dtype == torch.float16])
    weight.requires_grad_()
    with torch.autocast(device, dtype):
        results = [sl.linear(x, weight, bias, residual=r) for r in [None, residual, other]]
        low = sl.linear(x, weight, bias, residual=residual.to(dtype))
        gated = sl.gated_linear(x, weight)
        assert sl.linear(x.double(), weight.double()).dtype == torch.float64
        with pytest.raises(TypeError, match="residual must be"):
            sl.linear(x, weight, residual=residual, out_dtype=dtype)
    expected = [sl.linear(*lowered)] + [
        sl.linear(*lowered, residual=r.float(), out_dtype=torch.float32) for r in [residual, other]
    ]
    exactly = {"rtol": 0, "atol": 0}
    torch.testing.assert_close(results, expected, **exactly)
    torch.testing.assert_close(low, sl.linear(*lowered, residual=residual.to(dtype)), **exactly)
    torch.testing.assert_close(gated, sl.gated_linear(*lowered[:2]), **exactly)
    results[1].sum().backward()
    torch.testing.assert_close(weight.grad, lowered[0].sum(0).float().expand(16, 64))


@pytest.mark.parametrize("layer", [sl.linear, sl.gated_linear])
def test_forward_mode_is_refused(device, layer):
    x, weight, _, _ = operands(3, 16, 64, device)

    def hidden(outer):
        return torch.func.jvp(lambda inner: layer(outer, weight) * inner.sum(), (x,), (x,))[1]

    for function in [lambda x: layer(x, weight), hidden]:
        for wrap in [lambda f: f, functools.partial(torch.compile, backend="eager")]:
            with pytest.raises(NotImplementedError, match="forward-mode"):
                wrap(lambda f=function: torch.func.jvp(f, (x,), (x,)))()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        layer(forward_ad.make_dual(x, x), weight)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_passes_gradients_on(device):
    x, weight, _, _ = operands(3, 16, 64, device)
    mapped = torch.vmap(lambda row: sl.linear(row, weight))
    torch.testing.assert_close(mapped(x), sl.linear(x, weight))
    torch.testing.assert_close(
        gradients(mapped, [x], [0]), gradients(lambda x: F.linear(x, weight), [x], [0])
    )
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(lambda x: mapped(x).sum())(x)
