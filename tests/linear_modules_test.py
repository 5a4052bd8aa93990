"""`Linear` and `replace_linears`."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import sortilege as sl


def test_linear_is_an_nn_linear_that_calls_ours(device):
    layer = sl.Linear(64, 24, device=device, dtype=torch.bfloat16)
    x = torch.randn(2, 3, 64, device=device, dtype=torch.bfloat16)
    assert isinstance(layer, nn.Linear)
    assert torch.equal(layer(x), sl.linear(x, layer.weight, layer.bias))
    assert "sortilege" in layer(x).grad_fn.name()


def test_replacing_keeps_parameters_ties_hooks_and_state(device):
    shared = nn.Linear(16, 16)
    model = nn.Sequential(nn.Embedding(32, 16), shared, shared, nn.Linear(16, 32, bias=False))
    model[3].weight = model[0].weight
    model.to(device, torch.float16)
    calls = []
    shared.register_forward_hook(lambda *_: calls.append(1))
    parameters, keys = list(model.parameters()), list(model.state_dict())
    tokens = torch.arange(5, device=device)
    expected = model(tokens)

    assert sl.replace_linears(model) == 2
    assert sl.replace_linears(model) == 0
    assert [type(layer) for layer in model[1:]] == [sl.Linear] * 3
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert model[3].weight is model[0].weight
    assert list(model.state_dict()) == keys
    torch.testing.assert_close(model(tokens), expected, rtol=1e-2, atol=1e-2)
    assert len(calls) == 4


def test_a_replaced_layer_can_be_copied_and_pickled():
    layer = nn.Linear(4, 4)
    assert sl.replace_linears(layer) == 1
    for twin in [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]:
        assert type(twin) is sl.Linear
        assert torch.equal(twin.weight, layer.weight)


def test_other_layers_are_left_alone():
    class Subclass(nn.Linear):
        pass

    class Quantised(torch.Tensor):
        pass

    patched, quantised = nn.Linear(4, 4), nn.Linear(4, 4)
    patched.forward = lambda x: x
    quantised.weight = nn.Parameter(torch.ones(4, 4).as_subclass(Quantised))
    parametrised = parametrizations.weight_norm(nn.Linear(4, 4))
    model = nn.ModuleList(
        [
            Subclass(4, 4),
            patched,
            quantised,
            parametrised,
            nn.LazyLinear(4),
            nn.MultiheadAttention(4, 1),
        ]
    )
    types = [type(module) for module in model.modules()]
    assert sl.replace_linears(model) == 0
    assert [type(module) for module in model.modules()] == types


def test_only_a_module_is_accepted():
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, got dict"):
        sl.replace_linears({})
