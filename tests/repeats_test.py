"""A call that is like an earlier one skips the checks, and no other call does."""

import gc
import itertools
import math
import sys
import weakref
from unittest import mock

import pytest
import torch

import sortilege as sl
from sortilege import _allocation, _kernels, _repeats
from tests.sort_cases import assert_first


def calls(device):
    x = torch.randn(3, 16, device=device).bfloat16()
    weight = torch.randn(32, 16, device=device).bfloat16()
    return [
        (sl.sort, x),
        (sl.argsort, x, 0, True),
        (sl.topk, x, 2),
        (sl.sort_values, x, 0),
        (sl.linear, x, weight, weight[:, 0].clone()),
        (sl.gated_linear, x, weight),
    ]


each_function = pytest.mark.parametrize("number", range(6))


@each_function
def test_a_repeat_reads_its_own_tensors_without_checks(device, number):
    function, *first = calls(device)[number]
    _, *second = calls(device)[number]
    earlier = function(*first)
    with mock.patch.object(_kernels, "signature", return_value=None):
        expected = function(*first), function(*second)
    with mock.patch("sortilege._checks.check_tensor", side_effect=AssertionError):
        later = function(*second)
    torch.testing.assert_close((earlier, later), expected, rtol=0, atol=0)


@each_function
def test_no_tensor_is_kept_alive(device, number):
    function, x, *others = calls(device)[number]
    x = x.repeat(7, 1)  # A shape that no other test has prepared.
    function(x, *others)
    references = [weakref.ref(each) for each in [x, *others] if isinstance(each, torch.Tensor)]
    del x, others
    gc.collect()
    assert not any(reference() is not None for reference in references)


def dispatched_by(function, *arguments):
    """The calls of our operators that entered PyTorch's dispatcher."""
    entered = []

    def watch(frame, event, called):
        if event == "c_call" and called.__module__ == "torch._ops.sortilege":
            entered.append(called)

    sys.setprofile(watch)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return entered


def test_a_compiled_program_skips_the_dispatcher(device):
    def program(calls, logits, numbers):
        sl.sample(logits, top_p=0.5, seed=numbers, offset=numbers, out=numbers)
        scores = sl.logprobs(logits, numbers, temperature=0.7)
        return [scores, *(function(*arguments) for function, *arguments in calls)]

    given = calls(device), torch.randn(3, 9, device=device)
    numbers = torch.arange(3, device=device)
    compiled = torch.compile(program, fullgraph=True)
    for _ in range(3):
        results = compiled(*given, numbers.clone())
        torch.testing.assert_close(results, program(*given, numbers.clone()), rtol=0, atol=0)
    assert dispatched_by(compiled, *given, numbers) == []
    assert len(dispatched_by(sl.sort, given[1].requires_grad_())) == 1


def test_an_operator_takes_its_arguments_by_name_in_any_order(device):
    x = torch.randn(4, 5, device=device)
    for named in [{"dim": 0, "largest": False, "sorted": True}, {"largest": False, "dim": 0}]:
        for names in itertools.permutations(named):
            result = torch.ops.sortilege.topk.default(x, 2, **{name: named[name] for name in names})
            assert torch.equal(result[1], x.topk(2, 0, largest=False).indices)


def test_a_call_with_very_many_axes_has_no_signature(device):
    x = torch.zeros([1] * 50, device=device)
    assert _kernels.signature((x, x), False) is not None
    assert _kernels.signature((x, x, x), False) is None


def test_any_difference_that_a_check_could_see_changes_the_signature(device):
    x = torch.zeros(4, 4, device=device)
    values = [x, x.T, x[:2], x[:, :2], x[None], x[0], x[0, 0], x.int(), x.half(), x.bfloat16()]
    values += [
        None,
        False,
        True,
        0,
        1,
        -1,
        0.0,
        0.5,
        (),
        (0,),
        (x, 0),
        "",
        "silu",
        torch.float32,
        torch.float16,
    ]
    values += [x.cpu()] if x.is_cuda else []
    pairs = list(itertools.product(values, repeat=2))
    signatures = {_kernels.signature(pair, False) for pair in pairs}
    assert len(signatures - {None}) == len(pairs)
    assert len({_kernels.signature((each, 10**12), False) for each in [x, x + 1]}) == 1


def test_a_number_that_varies_counts_by_how_it_compares_with_the_edges():
    least, most = -(2**31), 2**31 - 1
    kinds = [[-(2**63), least - 1], [least], [least + 1, -1], [0], [1], [2, most - 1], [most]]
    kinds += [[most + 1, 2**63 - 1], [-math.inf, -1e10], [-1.0, -1e-300], [-0.0, 0.0]]
    kinds += [[1e-300, 1 - 2**-53], [1.0], [1 + 2**-52, 9.0], [1e10, math.inf], [math.nan]]
    signatures = [{_kernels.signature((each,), True) for each in kind} for kind in kinds]
    assert all(len(alike) == 1 for alike in signatures)
    assert len(set.union(*signatures) - {None}) == len(kinds)


def test_what_needs_the_dispatcher_or_a_conversion_has_no_signature(device):
    x = torch.zeros(4, 4, device=device)
    tracked = x.clone().requires_grad_()
    tensors = [tracked, torch._neg_view(x), x.to_sparse(), x.to("meta")]
    for value in [*tensors, torch._efficientzerotensor(2), 2**63, "\ud800", [1], ((1,),)]:
        assert _kernels.signature((x, value), False) is None
        assert _kernels.signature((x, (1, value)), False) is None
    with torch.no_grad():
        assert _kernels.signature((tracked,), False) == _kernels.signature((x,), False)


def test_a_refusal_is_repeated_and_follows_a_like_call(device):
    x = torch.randn(5, device=device)
    sl.topk(x, 1, 0, True)
    for _ in range(2):
        with pytest.raises(TypeError, match="k must be an int"):
            sl.topk(x, True, 0, True)
        with pytest.raises(TypeError, match="largest must be a bool"):
            sl.topk(x, 1, 0, 1)
        with pytest.raises(ValueError, match="k must be from 0"):
            sl.topk(x, 6)


def test_gradients_and_autocast_apply_after_a_plain_call(device):
    x, weight = torch.randn(2, 2, 8, device=device).half()
    assert sl.linear(x, weight).dtype == torch.float16
    with torch.autocast(device, torch.bfloat16):
        assert sl.linear(x, weight).dtype == torch.bfloat16
    assert sl.linear(x, weight.requires_grad_()).requires_grad


def test_a_repeat_may_be_aligned_differently(device):
    values = torch.randint(-3, 4, (8 * 64 + 8,), device=device).half()
    for start in range(8):
        x = values[start : start + 8 * 64].view(8, 64)
        assert torch.equal(sl.linear(x, x), (x.float() @ x.float().T).half())
        assert_first(sl.topk(x, 5), x, 5, descending=True)


def test_old_signatures_are_dropped(monkeypatch):
    monkeypatch.setattr(_repeats, "_MOST_SIGNATURES", 2)
    prepare = mock.Mock(return_value=abs)
    run = _repeats.by_signature(prepare, otherwise=None, numbers_vary=False)
    assert [run(number) for number in [-1, -2, -1, -3, -1]] == [1, 2, 1, 3, 1]
    assert [call.args[0] for call in prepare.call_args_list] == [-1, -2, -3, -1]


@pytest.mark.gpu
def test_a_result_lies_beside_an_input_that_is_not_on_the_current_device():
    x = torch.randn(5, 3, device="cuda").T
    sl.sort(x)
    with (
        mock.patch.object(torch._C, "_cuda_getDevice", return_value=x.get_device() + 1),
        mock.patch.object(_allocation, "_empty_strided_cuda", side_effect=AssertionError),
        mock.patch.object(torch, "empty_strided", wraps=torch.empty_strided) as allocate,
    ):
        result = sl.sort(x)
    assert allocate.call_count == 2
    assert (result.values.device, result.values.stride()) == (x.device, x.stride())
    assert_first(result, x, 5)
