"""FlashInfer's sampling functions, against the oracle."""

import sys
import types

import pytest
import torch

import sortilege as sl
from sortilege import _kernels, _sampling_ops
from sortilege.integrations import _flashinfer_draw
from sortilege.integrations import flashinfer as fi
from tests import oracle
from tests.cases import DTYPES, FLASHINFER_CALLS
from tests.graphs import capture

each_call = pytest.mark.parametrize(("name", "arguments", "filters"), FLASHINFER_CALLS)


def make_input(name, rows, device):
    logits = 1.5 * torch.randn(rows, 200, device=device)
    return logits if "logits" in name else logits.softmax(-1)


@each_call
def test_draws_follow_the_filters_of_the_rows_that_indices_name(device, name, arguments, filters):
    rows = make_input(name, 2, device)
    indices = torch.arange(12_000, device=device) % 2
    tokens = getattr(fi, name)(rows, **arguments, indices=indices)
    temperature = 1 if "logits" in name else None
    for row in range(2):
        oracle.assert_follows(tokens[row::2], oracle.Filtered(rows[row], temperature, **filters))


@each_call
@pytest.mark.parametrize("index_dtype", [None, torch.int32, torch.int64])
def test_samples_have_the_dtype_of_the_indices(device, name, arguments, filters, index_dtype):
    rows = make_input(name, 3, device).bfloat16()
    indices = index_dtype and torch.tensor([2, 0, 0, 1], dtype=index_dtype, device=device)
    settings = {**arguments, "indices": indices, "seed": 1, "offset": 2}
    tokens = getattr(fi, name)(rows, **settings)
    assert (tokens.dtype, len(tokens)) == ((index_dtype, 4) if index_dtype else (torch.int32, 3))
    out = torch.empty_like(tokens)
    assert getattr(fi, name)(rows, **settings, out=out) is out
    assert out.equal(tokens)


def test_out_gets_token_0_for_a_row_that_is_reported_invalid(device):
    probs = torch.tensor([[0.0, 1], [0, 0]], device=device)
    out = torch.full((2,), -7, dtype=torch.int32, device=device)
    tokens, valid = fi.sampling_from_probs(probs, return_valid=True, out=out)
    assert tokens is out
    assert (out.tolist(), valid.tolist()) == ([1, 0], [True, False])


def test_filters_go_by_source_row_and_temperatures_by_sample(device):
    logits = torch.arange(50.0, device=device).repeat(2, 1)
    indices = torch.tensor([0, 1, 1], device=device).repeat(200)
    temperature = torch.tensor([100, 100, 1e-3], device=device).repeat(200)
    top_k = torch.tensor([2, 4], device=device)
    tokens = fi.top_k_top_p_sampling_from_logits(logits, top_k, 1, indices, temperature=temperature)
    drawn = [set(column.tolist()) for column in tokens.view(200, 3).T]
    assert drawn == [{48, 49}, {46, 47, 48, 49}, {49}]


@pytest.mark.parametrize("seed_length", [None, "int", 1, 600])
def test_samples_are_independent_in_every_part_and_under_equal_seeds(
    device, monkeypatch, seed_length
):
    monkeypatch.setattr(_flashinfer_draw, "_CHUNK_ELEMENTS", 50 * 10_000)
    seed = {None: None, "int": 2**64 - 1}.get(seed_length, 5)
    if isinstance(seed_length, int):
        seed = torch.full((seed_length,), 5, device=device).view(torch.uint64)
    probs, indices = torch.ones(1, 10_000, device=device), torch.zeros(600, device=device).int()
    assert len(fi.sampling_from_probs(probs, indices, seed=seed, offset=seed).unique()) > 560


def test_batch_invariant_tokens_depend_on_their_own_row_and_seed(device):
    probs, seeds = make_input("probs", 20, device), torch.arange(20, device=device)

    def draw(rows, indices=None, seeds=seeds):
        return fi.top_p_sampling_from_probs(
            rows, 0.9, indices, seed=seeds, offset=seeds, batch_invariant=True
        )

    tokens = draw(probs)
    assert tokens.long().equal(sl.sample_from_probs(probs, top_p=0.9, seed=seeds, offset=seeds))
    assert draw(probs, seeds.flip(0).int(), seeds.flip(0)).equal(tokens.flip(0))
    alone = [draw(probs[row : row + 1], seeds=seeds[row : row + 1]) for row in range(20)]
    assert torch.cat(alone).equal(tokens)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16, torch.uint32])
def test_seeds_may_have_any_integer_dtype(device, dtype):
    probs, seeds = make_input("probs", 20, device), torch.arange(20, device=device)
    expected = fi.sampling_from_probs(probs, seed=seeds, offset=0)
    assert fi.sampling_from_probs(probs, seed=seeds.to(dtype), offset=0).equal(expected)


def test_a_generator_is_followed_unless_there_is_a_seed(device):
    probs = make_input("probs", 30, device)

    def draw(state, **settings):
        generator = torch.Generator(device).manual_seed(state)
        return fi.sampling_from_probs(probs, generator=generator, **settings)

    assert draw(1).equal(draw(1))
    assert not draw(1).equal(draw(2))
    assert draw(1, seed=3, offset=0).equal(draw(2, seed=3, offset=0))


@pytest.mark.parametrize(("batch_invariant", "invalid"), [(False, 0), (True, -1)])
def test_invalid_rows_and_indices(device, batch_invariant, invalid):
    probs = torch.tensor([[0, 0, 1], [0, 0, 0], [0, torch.nan, 1]], device=device)
    indices = torch.tensor([0, 1, 2, 3, -1], device=device)
    settings = {"seed": indices, "offset": indices, "batch_invariant": batch_invariant}
    tokens, valid = fi.sampling_from_probs(probs, indices, return_valid=True, **settings)
    assert tokens.tolist() == [2] + [invalid] * 4
    assert valid.tolist() == [True] + [False] * 4
    assert fi.sampling_from_probs(probs, indices, **settings).equal(tokens)
    logits = probs.log()
    drawn, logprobs = fi.sampling_from_logits(logits, indices, return_logprob=True, **settings)
    assert drawn.equal(tokens)
    assert logprobs.isnan().equal(~valid)
    with pytest.raises(ValueError, match="Input probs contains NaN"):
        fi.sampling_from_probs(probs, check_nan=True)


@pytest.mark.parametrize("has_indices", [False, True])
def test_log_probabilities(device, has_indices):
    logits = make_input("logits", 4, device)
    indices = torch.tensor([3, 3, 0, 1], device=device) if has_indices else None
    out = torch.empty(4, device=device)
    tokens, among_all, among_kept = fi.top_k_top_p_sampling_from_logits(
        logits, 5, 1.0, indices, temperature=0.5, return_logprob=True, kept_logprob_out=out
    )
    scaled = (logits[indices] if has_indices else logits) / 0.5
    drawn = scaled.gather(1, tokens.long()[:, None])[:, 0]
    torch.testing.assert_close(among_all, drawn - scaled.logsumexp(1))
    torch.testing.assert_close(among_kept, drawn - scaled.topk(5).values.logsumexp(1))
    assert among_kept is out
    with pytest.raises(TypeError, match=r"out must be torch\.float32"):
        fi.sampling_from_logits(logits, indices, logprob_out=out.half())


@pytest.mark.parametrize("dtype", DTYPES)
def test_masks_and_renormalised_probabilities(device, dtype):
    probs = make_input("probs", 3, device).to(dtype)
    before = probs.clone()
    top_k, top_p = (
        torch.tensor([1, 20, 500], device=device),
        torch.tensor([0.1, 0.8, 1], device=device),
    )
    by_k, by_p = fi.top_k_renorm_probs(probs, top_k), fi.top_p_renorm_probs(probs, top_p)
    masked = fi.top_k_mask_logits(probs, top_k)
    assert (by_k.dtype, by_p.dtype, masked.dtype) == (dtype, torch.float32, dtype)
    assert probs.equal(before)
    assert masked.equal(probs.where(by_k > 0, -torch.inf))
    for row, weights in enumerate(probs.float()):
        for result, filters in [
            (by_k, {"top_k": int(top_k[row])}),
            (by_p, {"top_p": top_p[row].item()}),
        ]:
            kept = weights * torch.tensor(oracle.Filtered(weights, **filters).kept, device=device)
            torch.testing.assert_close(result[row], (kept / kept.sum()).to(result.dtype))


each_vocabulary = pytest.mark.parametrize("vocabulary", [1, 33, 10_240, 10_241, 81_921, 151_936])


# With no filter first, since that takes racecheck many seconds for each call.
@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", DTYPES)
@each_vocabulary
def test_renormalising_alone(device, dtype, vocabulary):
    rows = torch.rand(3, vocabulary, device=device).add_(0.01).to(dtype)
    rows[1], rows[2, :-1] = 0, 0
    expected = (rows.double() / rows.double().sum(-1, keepdim=True)).to(dtype)
    _sampling_ops.renormalise(rows, False)
    torch.testing.assert_close(rows, expected, equal_nan=True, rtol=2**-7, atol=2**-24)


@pytest.mark.parametrize("dtype", DTYPES)
@each_vocabulary
def test_each_row_is_renormalised_by_itself(device, dtype, vocabulary):
    probs = torch.rand(2, 3, vocabulary, device=device).add_(0.01).to(dtype)
    probs[0, 1, -1], probs[1, 0] = torch.nan, 0
    probs[1, 1, 1:2] = -1
    for k in [0, 3]:
        kept = sl.filter_logits(probs, top_k=k).double().clamp(min=0)
        expected = (kept / kept.sum(-1, keepdim=True)).to(dtype)
        result = fi.top_k_renorm_probs(probs, k)
        torch.testing.assert_close(result, expected, equal_nan=True, rtol=2**-7, atol=2**-24)
    assert fi.top_k_renorm_probs(probs[1, 2], 3).equal(result[1, 2])

    for rows in [probs[:, 2], probs[:, 2].T.contiguous().T]:
        expected = rows.double() / rows.double().sum(-1, keepdim=True)
        torch.testing.assert_close(
            fi.top_p_renorm_probs(rows, 1), expected.float(), rtol=1e-5, atol=0
        )
    assert fi.top_p_renorm_probs(probs[0, :0], 0.5).shape == (0, vocabulary)


def test_float64_is_renormalised_in_float64(device):
    probs = torch.rand(2, 100, dtype=torch.float64, device=device)
    expected = probs / probs.sum(-1, keepdim=True)
    torch.testing.assert_close(fi.top_k_renorm_probs(probs, 0), expected, rtol=1e-14, atol=0)


@pytest.mark.gpu
def test_the_binding_refuses_rows_that_it_cannot_renormalise():
    rows = torch.ones(4, 8, device="cuda")
    wrong = [rows[0], rows.T, rows[:, :4], rows[:, :0], rows.int()]
    for arguments in [*[(each, False) for each in wrong], (rows.half(), True)]:
        with pytest.raises(ValueError, match="the kernel expects"):
            _kernels.renormalise(*arguments)


def test_top_k_tells_neighbouring_probabilities_apart(device):
    probs = (torch.arange(100, dtype=torch.int32, device=device) + 0x30000000).view(torch.float32)
    assert fi.top_k_renorm_probs(probs[None], 3)[0].nonzero().flatten().tolist() == [97, 98, 99]


def test_no_rows_and_no_indices(device):
    probs, none = make_input("probs", 2, device), torch.zeros(0, device=device).long()
    assert fi.sampling_from_probs(probs[:0]).shape == (0,)
    assert fi.sampling_from_probs(probs, none).shape == (0,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"probs": torch.ones(3)}, r"probs must have shape \[B, V\]"),
        ({"probs": torch.ones(0, 3), "indices": torch.zeros(1).int()}, "a row for indices to name"),
        ({"indices": torch.zeros(2)}, "indices must be int32 or int64"),
        ({"indices": torch.zeros(3).int(), "top_k": torch.ones(3)}, r"top_k must have shape \[2\]"),
        ({"filter_apply_order": "sequential"}, "filter_apply_order must be one of"),
        ({"seed": 1}, "seed and offset must be given together"),
        ({"seed": 1, "offset": 0, "batch_invariant": True}, "a seed for each row"),
        ({"out": torch.zeros(3).int()}, r"out must have shape \[2\]"),
    ],
)
def test_bad_arguments_are_named(settings, message):
    settings = {"probs": torch.ones(2, 5), "top_k": 2, "top_p": 0.5, **settings}
    with pytest.raises(ValueError, match=message):
        fi.top_k_top_p_sampling_from_probs(**settings)


@pytest.mark.parametrize("renormalise", [fi.top_k_renorm_probs, fi.top_p_renorm_probs])
def test_renormalising_needs_floats(renormalise):
    with pytest.raises(TypeError, match="probs must be float32"):
        renormalise(torch.ones(2, 3, dtype=torch.int32), 1)


def test_install_replaces_only_the_functions_that_we_have(monkeypatch):
    theirs = types.SimpleNamespace(softmax=print, top_k_mask_logits=print)
    monkeypatch.setitem(sys.modules, "flashinfer.sampling", theirs)
    fi.install()
    assert vars(theirs) == {"softmax": print} | {name: getattr(fi, name) for name in fi.__all__}


def test_calls_compile(device):
    def call(probs, indices, seed):
        kept = fi.top_k_renorm_probs(fi.top_p_renorm_probs(probs, 0.9), 9)
        return fi.min_p_sampling_from_probs(kept, 0.1, indices, seed=seed, offset=seed)

    arguments = make_input("probs", 2, device), *torch.randint(2, (2, 9), device=device)
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    assert compiled(*arguments).equal(call(*arguments))


@pytest.mark.gpu
def test_each_replay_of_a_graph_draws_afresh():
    probs, indices = make_input("probs", 2, "cuda"), torch.zeros(50, device="cuda").int()
    graph, tokens = capture(lambda: fi.top_k_sampling_from_probs(probs, 20, indices))
    graph.replay()
    first = tokens.clone()
    graph.replay()
    assert not tokens.equal(first)
