"""Each argument of each public function, given what it cannot take, is refused by name."""

import inspect

import numpy as np
import pytest
import torch

import sortilege as sl
from sortilege.integrations import flashinfer

FUNCTIONS = [getattr(sl, name) for name in sl.__all__ if name.islower()]
FUNCTIONS += [getattr(flashinfer, name) for name in flashinfer.__all__]

# FlashInfer takes the truth of these, or they change nothing.
UNCHECKED = {"deterministic", "is_deterministic", "check_nan", "batch_invariant", "top_k_max"}
UNCHECKED |= {"return_valid", "return_logprob", "return_kept_logprob"}
INPUTS = {"logits", "probs", "x"}
UNBOUNDED = {"seed", "offset", "top_k", "temperature", "top_p"}


def right_values():
    rows, filters = torch.rand(3, 8), {"k": 2, "top_k": 2, "top_p": 0.5, "min_p": 0.1}
    others = {"tokens": torch.arange(3), "weight": torch.rand(8, 8), "model": torch.nn.ReLU()}
    return dict.fromkeys(INPUTS, rows) | filters | others


def wrong_values(name):
    yield from ["fast", [1, 2, 3], {}, 1j, np.ones((3, 8), np.float32), torch.int8]
    yield from [torch.ones(3, 8, dtype=torch.complex64), torch.ones(3, dtype=torch.complex64)]
    yield torch.ones(3, 8).to_sparse()
    if name not in UNBOUNDED:
        yield 2**70
    if name not in INPUTS:
        yield from [torch.ones(5, 5, 5), torch.ones(3, dtype=torch.bool)]
        yield torch.ones(3, dtype=torch.int64, device="meta")
    elif name != "x":
        yield from [torch.ones(3, 0), torch.ones(()), torch.ones(3, 8, dtype=torch.int64)]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_each_refusal_names_the_argument(device, function):
    parameters = inspect.signature(function).parameters
    with torch.device(device):
        right = right_values()
        wrong = [
            (name, v) for name in parameters if name not in UNCHECKED for v in wrong_values(name)
        ]
    required = {
        name: right[name] for name, each in parameters.items() if each.default is each.empty
    }
    function(**required)
    for name, value in wrong:
        pair = {"seed": 1, "offset": 1} if name in ["seed", "offset"] else {}
        with pytest.raises((TypeError, ValueError), match=rf"^{name} must .*, got "):
            function(**required | pair | {name: value})
    with pytest.raises(TypeError, match="unexpected keyword argument 'axis'"):
        function(**required, axis=0)


@pytest.mark.parametrize(
    "call", [lambda x: sl.topk(x, 2**70), lambda x: sl.sample(x, invalid_token=2**70)]
)
def test_an_int_past_int64_is_refused_when_compiled_too(device, call):
    with pytest.raises(ValueError, match="must fit int64"):
        torch.compile(call, backend="eager")(torch.rand(3, 8, device=device))
