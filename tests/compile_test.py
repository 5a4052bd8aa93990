"""torch.compile, torch.export, opcheck and torch.func."""

import pytest
import torch
from torch._dynamo.testing import CompileCounter

import sortilege as sl


@pytest.fixture(autouse=True)
def _forget_compilations():
    torch.compiler.reset()


def seeded(probs, top_k, seed, offset):
    return sl.sample_from_probs(probs, top_k=top_k, seed=seed, offset=offset)


def per_row_arguments(device, batch, vocabulary):
    top_k, seed, offset = torch.randint(1, 20, (3, *batch), device=device)
    return torch.rand(*batch, vocabulary, device=device), top_k.int(), seed.clone(), offset.clone()


def test_compiled_tokens_match_eager_at_every_shape(device):
    compiled = torch.compile(seeded, fullgraph=True, dynamic=True)
    for batch, vocabulary in [((4,), 100), ((7,), 3001), ((1,), 50), ((2, 3), 70)]:
        arguments = per_row_arguments(device, batch, vocabulary)
        assert torch.equal(compiled(*arguments), seeded(*arguments))


@pytest.mark.parametrize("seed", [5, -5, 2**63 + 5, 2**70])
def test_compiled_python_numbers_match_eager(device, seed):
    compiled = torch.compile(seeded, fullgraph=True, dynamic=True)
    probs = torch.rand(6, 200, device=device)
    for step in range(2, 5):
        arguments = (probs, 10 * step, seed + step, step)
        assert torch.equal(compiled(*arguments), seeded(*arguments))


def test_changing_numbers_compile_at_most_twice(device):
    counter = CompileCounter()
    compiled = torch.compile(seeded, fullgraph=True, backend=counter)
    probs = torch.rand(6, 200, device=device)
    for step in range(20):
        compiled(probs, step, 100 + step, step)
    assert counter.frame_count <= 2


def test_compiled_out(device):
    def sample_into(probs, buffer):
        sl.sample_from_probs(probs, top_k=5, seed=1, offset=2, out=buffer[::2])

    probs = torch.rand(6, 200, device=device)
    buffer = torch.full((12,), -7, device=device)
    torch.compile(sample_into, fullgraph=True, dynamic=True)(probs, buffer)
    assert torch.equal(buffer[::2], seeded(probs, 5, 1, 2))
    assert (buffer[1::2] == -7).all()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_calls_draw_afresh(device, mode):
    @torch.compile(fullgraph=True, mode=mode)
    def two_draws(probs):
        return torch.stack([sl.sample_from_probs(probs, top_k=900) for _ in range(2)])

    probs = torch.ones(16, 1000, device=device)
    draws = torch.cat([two_draws(probs).clone() for _ in range(5)])
    assert len(draws.unique(dim=0)) == 10


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_dynamic_shapes(device, strict):
    class Sampler(torch.nn.Module):
        def forward(self, probs, top_k, seed, offset):
            return seeded(probs, top_k, seed, offset), sl.sample_from_probs(probs, top_k=1)

    rows, vocabulary = torch.export.dims("rows", "vocabulary")
    program = torch.export.export(
        Sampler(),
        per_row_arguments(device, (4,), 100),
        dynamic_shapes=({0: rows, 1: vocabulary}, {0: rows}, {0: rows}, {0: rows}),
        strict=strict,
    )
    arguments = per_row_arguments(device, (9,), 333)
    tokens, greedy = program.module()(*arguments)
    assert torch.equal(tokens, seeded(*arguments))
    assert torch.equal(greedy, arguments[0].argmax(1))


def test_opcheck(device):
    probs, top_k, seed, offset = per_row_arguments(device, (4,), 100)
    for arguments in [
        (probs, top_k, 0, seed, 0, offset, 0, -1),
        (probs.clone().requires_grad_(), None, 5, None, 1, None, 2, 7),
    ]:
        torch.library.opcheck(torch.ops.sortilege.sample_from_probs.default, arguments)
        torch.library.opcheck(
            torch.ops.sortilege.sample_from_probs_into.default, (seed * 0, *arguments)
        )


def test_vmap_matches_the_batched_call(device):
    arguments = per_row_arguments(device, (3, 4), 100)
    assert torch.equal(torch.func.vmap(seeded)(*arguments), seeded(*arguments))


def test_vmap_follows_its_randomness_setting(device):
    probs = torch.ones(5, 8, 1000, device=device)
    with pytest.raises(RuntimeError, match="randomness"):
        torch.func.vmap(sl.sample_from_probs)(probs)
    tokens = torch.func.vmap(sl.sample_from_probs, randomness="different")(probs)
    assert len(tokens.unique(dim=0)) == 5


def test_tokens_are_constants_to_grad(device):
    def chosen_probability(probs):
        return probs.gather(0, sl.sample_from_probs(probs, top_k=1)[None]).sum()

    probs = torch.tensor([0.2, 0.5, 0.3], device=device)
    assert torch.func.grad(chosen_probability)(probs).tolist() == [0, 1, 0]
