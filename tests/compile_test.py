"""torch.compile, torch.export, opcheck and torch.func."""

import pytest
import torch
from torch._dynamo.testing import CompileCounter, CompileCounterWithBackend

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


def every_call(logits, temperature, top_p, seed):
    filters = {"temperature": temperature, "top_k": 30, "top_p": top_p, "min_p": 0.01}
    drawn = sl.sample_with_logprobs(logits, **filters, order="joint", seed=seed, offset=seed)
    return (
        sl.sample(logits, **filters, seed=seed, offset=seed),
        *drawn,
        *sl.logprobs(logits, drawn.token, **filters),
        sl.filter_logits(logits, **filters),
    )


def test_every_call_compiles_and_exports(device):
    class Calls(torch.nn.Module):
        def forward(self, *arguments):
            return every_call(*arguments)

    def arguments(batch, vocabulary):
        logits, _, seed, _ = per_row_arguments(device, batch, vocabulary)
        return logits, 0.1 * len(logits), logits[..., 0].clone(), seed

    compiled = torch.compile(every_call, fullgraph=True, dynamic=True)
    for given in [arguments((4,), 100), arguments((7,), 333), arguments((2, 3), 70)]:
        assert all(map(torch.equal, compiled(*given), every_call(*given)))
    exported = torch.export.export(Calls(), given).module()
    assert all(map(torch.equal, exported(*given), every_call(*given)))


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_twenty_python_floats_compile_at_most_twice(device, backend):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(every_call, fullgraph=True, backend=counter)
    logits, _, seed, _ = per_row_arguments(device, (6,), 200)
    for step in range(20):
        given = (logits, step / 19, 1 - step / 21, seed)
        assert all(map(torch.equal, compiled(*given), every_call(*given)))
    assert counter.frame_count <= 2


def test_compiled_filtering_in_place(device):
    logits = torch.rand(6, 200, device=device)
    expected = sl.filter_logits(logits, top_p=0.5)
    torch.compile(lambda x: sl.filter_logits(x, top_p=0.5, out=x), fullgraph=True)(logits)
    assert torch.equal(logits, expected)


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


def test_compiled_calls_without_a_seed_draw_as_eager_ones_do(device):
    def draw_twice(logits):
        return torch.stack([sl.sample(logits), sl.sample(logits)])

    logits = torch.zeros(64, 1000, device=device)
    compiled = torch.compile(draw_twice, fullgraph=True)
    torch.manual_seed(3)
    first, second = tokens = compiled(logits)
    assert (first == second).sum() <= 3
    torch.manual_seed(3)
    assert torch.equal(draw_twice(logits), tokens)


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
    rows, top_k, seed, offset = per_row_arguments(device, (4,), 100)
    operators, share = torch.ops.sortilege, rows[:, 0].clone()
    for logits, draw, filters in [
        (rows, (seed, 0, offset, 0, -1), (top_k, 0, share, 1.0, None, 0.1, 1)),
        (rows.clone().requires_grad_(), (None, 1, None, 2, 7), (None, 5)),
    ]:
        for operator, *arguments in [
            (operators.sample, logits, *draw),
            (operators.sample_into, seed * 0, logits, *draw),
            (operators.sample_from_probs, logits, *draw),
            (operators.sample_from_probs_into, seed * 0, logits, *draw),
            (operators.sample_with_logprobs, logits, *draw),
            (operators.logprobs, logits, seed),
            (operators.logprobs, logits.view(2, 2, -1).transpose(0, 1), seed),
            (operators.filter_logits, logits),
            (operators.filter_logits_into, rows * 0, logits),
        ]:
            torch.library.opcheck(operator.default, (*arguments, *filters))


def test_a_program_saved_with_the_first_release_finds_its_arguments(device):
    probs = torch.rand(4, 100, device=device)
    saved = {"top_k": None, "top_k_value": 5, "seed": None, "seed_value": 1, "offset": None}
    saved |= {"probs": probs, "offset_value": 2, "invalid_token": -1}
    out = torch.ops.sortilege.sample_from_probs(**saved)
    assert torch.equal(out, seeded(probs, 5, 1, 2))
    torch.ops.sortilege.sample_from_probs_into(out=out.zero_(), **saved)
    assert torch.equal(out, seeded(probs, 5, 1, 2))


def test_vmap_matches_the_batched_call(device):
    arguments = per_row_arguments(device, (3, 4), 100)
    assert torch.equal(torch.func.vmap(seeded)(*arguments), seeded(*arguments))


def test_vmap_follows_its_randomness_setting(device):
    probs = torch.ones(5, 8, 1000, device=device)
    with pytest.raises(RuntimeError, match="randomness"):
        torch.func.vmap(sl.sample_from_probs)(probs)
    tokens = torch.func.vmap(sl.sample_from_probs, randomness="different")(probs)
    assert len(tokens.unique(dim=0)) == 5


def test_filtered_logits_have_gradients_under_vmap(device):
    logits = torch.tensor([[1.0, 3.0, 2.0], [5.0, 4.0, 0.0]], device=device, requires_grad=True)
    filtered = torch.func.vmap(lambda row: sl.filter_logits(row, top_k=2))(logits)
    filtered.backward(torch.ones_like(filtered))
    assert logits.grad.tolist() == [[0, 1, 1], [1, 1, 0]]


def test_tokens_are_constants_to_grad(device):
    def chosen_probability(probs):
        return probs.gather(0, sl.sample_from_probs(probs, top_k=1)[None]).sum()

    probs = torch.tensor([0.2, 0.5, 0.3], device=device)
    assert torch.func.grad(chosen_probability)(probs).tolist() == [0, 1, 0]
