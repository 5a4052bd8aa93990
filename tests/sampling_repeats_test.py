"""A call that goes straight to its launch does just what the checks and operators would do."""

import math
import random
import warnings
from unittest import mock

import pytest
import torch
import torch.utils.flop_counter

import sortilege as sl
from sortilege import _kernels

ROWS, VOCABULARY = 4, 24
FILTERS = ["top_k", "top_p", "min_p", "order"]
DRAW = ["seed", "offset", "generator", "invalid_token"]
TAKES = {
    "sample": ["temperature", *FILTERS, *DRAW, "out"],
    "sample_from_probs": [*FILTERS, *DRAW, "out"],
    "sample_with_logprobs": ["temperature", *FILTERS, *DRAW],
    "logprobs": ["tokens", "temperature", *FILTERS],
    "filter_logits": ["temperature", *FILTERS, "out"],
}


class Subclass(torch.Tensor):
    pass


def usual_arguments(function, device):
    rows = torch.rand(ROWS, VOCABULARY, device=device)
    numbers = torch.arange(1, ROWS + 1, device=device)
    values = {"temperature": numbers / 2, "top_k": numbers.int() * 3, "top_p": 0.9, "min_p": None}
    values |= {"order": "joint", "tokens": rows.argmax(1), "seed": numbers, "offset": numbers[1]}
    return rows, {name: value for name, value in values.items() if name in TAKES[function]}


def variants_of(tensor):
    """Some are fine, some need converting and some are wrong."""
    dtypes = [torch.float32, torch.bfloat16, torch.float64, torch.int64, torch.int32, torch.int16]
    with warnings.catch_warnings(action="ignore"):
        nested = torch.nested.nested_tensor([tensor, tensor])
    return [
        *[tensor.to(dtype, copy=True) for dtype in [*dtypes, torch.bool, torch.complex64]],
        *[tensor[0], tensor[:0], tensor[:1], tensor[..., :0], tensor[..., None], tensor[None]],
        *[tensor[:1].expand_as(tensor), torch.stack([tensor, tensor], -1)[..., 1]],
        *[tensor.cpu(), tensor.to("meta"), tensor.to_sparse(), nested],
        *[torch._neg_view(-tensor), tensor.as_subclass(Subclass)],
        torch.nn.Parameter(tensor.float()),
    ]


def candidates(name, function, device):
    values = [None, True, "joint", [1], 0, 1, 2, -1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1]
    values += [2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2.0**31, -(2.0**31), (1,)]
    values += [0.0, -0.0, 0.5, 1.0, 1.5, -1e-300, 1e300, math.inf, -math.inf, math.nan]
    if name == "order":
        values += ["sequential", "min_p_first", "Joint"]
    if name == "generator":
        values += [torch.Generator(), torch.Generator(device)]
    is_matrix = name == "rows" or (name == "out" and function == "filter_logits")
    model = torch.rand([ROWS, VOCABULARY] if is_matrix else [ROWS], device=device)
    return values + variants_of(model * 9)


def outcome(function, device, changes):
    """`changes` has an index among the candidates for each argument that is not the usual one."""
    torch.manual_seed(0)
    rows, arguments = usual_arguments(function, device)
    for name, index in changes.items():
        arguments[name] = candidates(name, function, device)[index]
    try:
        results = getattr(sl, function)(arguments.pop("rows", rows), **arguments)
        results = [results] if isinstance(results, torch.Tensor) else results
        seen = [(each, each.grad_fn is None, each._version) for each in results]
    except (TypeError, ValueError) as error:
        seen = repr(error)
    return repr(seen), torch.rand((), device=device).item()


def assert_same_as_by_operator(*call):
    with mock.patch.object(_kernels, "signature", return_value=None):
        expected = outcome(*call)
    assert outcome(*call) == expected, call


@pytest.mark.parametrize("function", TAKES)
def test_each_argument_alone(device, function):
    for name in ["rows", *TAKES[function]]:
        for index in range(len(candidates(name, function, device))):
            assert_same_as_by_operator(function, device, {name: index})


@pytest.mark.parametrize("function", ["sample", "sample_from_probs", "sample_with_logprobs"])
def test_calls_without_a_seed(device, function):
    choices = random.Random(0)
    for name in ["rows", *TAKES[function]]:
        count = len(candidates(name, function, device))
        for index in range(count) if name in DRAW else choices.sample(range(count), 8):
            assert_same_as_by_operator(function, device, {"seed": 0, "offset": 0, name: index})


@pytest.mark.parametrize("function", TAKES)
def test_a_repeat_reads_its_own_tensors_and_numbers_without_checks(device, function):
    def call(step, has_out):
        torch.manual_seed(step)
        rows, arguments = usual_arguments(function, device)
        arguments["top_p"] = 1 / step
        if "offset" in arguments:
            arguments["offset"] = step
        if has_out:
            arguments["out"] = rows.clone() if function == "filter_logits" else rows[:, 0].int()
        return getattr(sl, function)(rows, **arguments)

    for has_out in {False, "out" in TAKES[function]}:
        with mock.patch.object(_kernels, "signature", return_value=None):
            expected = call(5, has_out)
        call(2, has_out)
        with mock.patch("sortilege._checks.check_rows", side_effect=AssertionError):
            torch.testing.assert_close(call(5, has_out), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "context",
    [
        torch.autograd.profiler.profile,
        torch.autograd.forward_ad.dual_level,
        lambda: torch.device("cpu"),
        lambda: torch.utils.flop_counter.FlopCounterMode(display=False),
    ],
)
def test_a_context_that_watches_calls_is_not_plain(context):
    assert _kernels.signature((), False) is not None
    with context():
        assert _kernels.signature((), False) is None


@pytest.mark.parametrize("name", ["sort_values", "argsort", "filter_logits", "linear"])
def test_a_tensor_without_memory_reads_as_zeros(device, name):
    zeros = torch._efficientzerotensor(2, 8, dtype=torch.bfloat16, device=device)
    others = [torch.ones(8, 8, dtype=torch.bfloat16, device=device)] if name == "linear" else []
    assert _kernels.signature((zeros,), False) is None
    expected = getattr(sl, name)(torch.zeros_like(zeros), *others)
    assert torch.equal(getattr(sl, name)(zeros, *others), expected)


def test_address_ranges_meet_when_the_elements_between_do(device):
    choices = random.Random(0)

    def view(memory):
        part = memory.view(choices.choice([torch.uint8, torch.bfloat16, torch.float64]))
        part = part.view(8, -1)[choices.randrange(8) :][: choices.randrange(4)]
        part = part[:, choices.randrange(4) :: choices.randrange(1, 4)][:, : choices.randrange(9)]
        memory.zero_()
        part.copy_(torch.full([part.itemsize], 1, dtype=torch.uint8).view(part.dtype))
        places = memory.nonzero()[:, 0].tolist()
        return part.T, set(range(places[0], places[-1] + 1) if places else [])

    memory = torch.empty(256, dtype=torch.uint8, device=device)
    for _ in range(300):
        (first, firsts), (second, seconds) = view(memory), view(memory)
        assert _kernels.may_overlap(first, (None, 1, second)) == bool(firsts & seconds)
