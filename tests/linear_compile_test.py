"""torch.compile, torch.export and opcheck on the linear layers."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import sortilege as sl
from tests.linear_cases import operands


@pytest.fixture(autouse=True)
def _forget_compilations():
    torch.compiler.reset()


def every_call(x, weight, bias, residual):
    return (
        sl.linear(x, weight),
        sl.linear(x, weight, bias, residual=residual),
        sl.linear(x, weight, out_dtype=torch.float32),
        sl.gated_linear(x, weight, activation="gelu_tanh"),
    )


def test_one_compilation_serves_every_shape(device):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(every_call, fullgraph=True, dynamic=True, backend=counter)
    for shape in [(200, 48, 64), (8, 32, 128), (3, 50, 7)]:
        given = operands(*shape, device)
        assert all(map(torch.equal, compiled(*given), every_call(*given)))
    assert counter.frame_count == 1


def test_compiled_out(device):
    def accumulate(x, weight, total):
        return sl.linear(x, weight, residual=total, out=total) * 2

    x, weight, _, total = operands(5, 16, 64, device)
    expected = sl.linear(x, weight, residual=total)
    assert torch.equal(torch.compile(accumulate, fullgraph=True)(x, weight, total), expected * 2)
    assert torch.equal(total, expected)


def test_compiled_training_under_autocast(device):
    def loss(x, weight, bias, residual):
        with torch.autocast(device, torch.bfloat16):
            hidden = sl.linear(x, weight, bias, residual=residual)
            return hidden.sum() + sl.gated_linear(x, weight).float().sum()

    given = [each.requires_grad_() for each in operands(6, 16, 64, device, torch.float32)]
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        torch.autograd.grad(compiled(*given), given),
        torch.autograd.grad(loss(*given), given),
        rtol=0.02,
        atol=0.05,
    )


def test_a_saved_export_runs_at_any_batch_and_has_gradients(device):
    class Layers(torch.nn.Module):
        def forward(self, x, weight, bias, residual):
            return every_call(x, weight, bias, residual)

    batch = {0: torch.export.Dim("tokens")}
    given = tuple(operands(20, 16, 64, device))
    saved = io.BytesIO()
    program = torch.export.export(Layers(), given, dynamic_shapes=[batch, None, None, batch])
    torch.export.save(program, saved)
    given = [each.requires_grad_() for each in operands(5, 16, 64, device)]
    results = torch.export.load(io.BytesIO(saved.getvalue())).module()(*given)
    assert all(map(torch.equal, results, every_call(*given)))
    assert all(result.requires_grad for result in results)


def test_opcheck(device):
    x, weight, bias, residual = operands(5, 16, 64, device)
    operators = torch.ops.sortilege
    torch.library.opcheck(operators.linear_into.default, (residual.clone(), x, weight, bias))
    torch.library.opcheck(operators.gated_linear.default, (x, weight[:10], "gelu_tanh"))
    x, weight, bias, residual = (each.requires_grad_() for each in [x, weight, bias, residual])
    torch.library.opcheck(operators.linear.default, (x, weight, bias, residual))
    torch.library.opcheck(operators.linear.default, (x, weight, None, None, torch.float32))
    torch.library.opcheck(operators.gated_linear.default, (x, weight, "silu"))


@pytest.mark.gpu
def test_a_program_compiled_for_a_large_batch_runs_the_kernel_for_a_small_one():
    def kernels(layer, x):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            layer(x, weight)
            torch.cuda.synchronize()
        return [event.name for event in profile.events() if event.device_type.name == "CUDA"]

    x, weight, _, _ = operands(2048, 4096, 1024, "cuda")
    compiled = torch.compile(sl.linear, fullgraph=True, dynamic=True)
    compiled(x, weight)
    small = x[:8].clone()
    (name,) = kernels(compiled, small)
    assert "LinearKernel" in name
    assert [name] == kernels(sl.linear, small) != kernels(compiled, x)


def test_whatever_watches_the_dispatcher_sees_the_operator(device):
    seen = []

    class Dispatches(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x, weight, _, _ = operands(5, 16, 64, device)
    for mode in [Dispatches, Functions]:
        with mode():
            sl.linear(x, weight)
    assert seen.count(torch.ops.sortilege.linear.default) == 2
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        expected = sl.linear(x, weight)
    assert "sortilege::linear" in [event.name for event in profile.events()]
    assert torch.equal(sl.linear(torch._neg_view(x), weight), -expected)
    assert torch.equal(torch.jit._trace.trace(sl.linear, (x, weight))(-x, weight), -expected)
    fake = FakeTensorMode().from_tensor
    assert sl.linear(fake(x), fake(weight)).shape == expected.shape
