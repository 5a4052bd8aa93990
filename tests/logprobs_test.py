"""Log-probabilities are right, and have the same bits from every call and in every batch."""

import numpy as np
import pytest
import torch

import sortilege as sl
from tests import oracle
from tests.cases import DTYPES, MIXES, as_tensors
from tools.bench.memory import peak_bytes
from tools.bench.rows import make_logits

INF = float("inf")


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("pattern", ["softmax", "sparse", "four_values"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_against_float64(device, dtype, pattern, mix):
    row = make_logits(pattern, 1, 20_001, device)[0].to(dtype)
    expected = oracle.Filtered(row, **{"temperature": 1.0, **MIXES[mix]})
    kept = sl.filter_logits(row, **MIXES[mix]).isfinite().cpu().numpy()
    # The first tokens, the last, and those on either side of the edge.
    tokens = expected.ranking[np.clip([0, 1, kept.sum() - 1, kept.sum(), 20_000], 0, 20_000)]
    scores = sl.logprobs(row.expand(5, -1), torch.tensor(tokens, device=device), **MIXES[mix])
    for ours, theirs in zip(scores, expected.logprobs(kept), strict=True):
        assert ours.dtype == torch.float32
        np.testing.assert_allclose(ours.cpu(), theirs[tokens], rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("order", ["sequential", "joint", "min_p_first"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_call_agrees_in_every_batch(device, dtype, order):
    rows = [*MIXES.values()] * (6 if device == "cuda" else 1)
    logits = make_logits("softmax", len(rows), 50_257, device).to(dtype)
    filters = as_tensors(rows, device)
    seeds = torch.arange(len(rows), device=device)
    drawn = sl.sample_with_logprobs(logits, **filters, order=order, seed=seeds, offset=5)
    assert drawn.logprob.isfinite().all()
    assert torch.equal(drawn.token, sl.sample(logits, **filters, order=order, seed=seeds, offset=5))
    scores = sl.logprobs(logits, drawn.token, **filters, order=order)
    assert torch.equal(scores.logprob, drawn.logprob)
    assert torch.equal(scores.raw_logprob, drawn.raw_logprob)

    # Alone, at another alignment, and with numbers in place of tensors.
    for i, own in enumerate(MIXES.values()):
        arguments = {**own, "order": order, "seed": seeds[i : i + 1], "offset": 5}
        alone = sl.sample_with_logprobs(logits[i : i + 1].clone(), **arguments)
        assert [float(part) for part in alone] == [float(part[i]) for part in drawn], own


@pytest.mark.parametrize("filters", [{"temperature": 0}, {"top_k": 1}, {"top_p": 1e-6}])
def test_a_lone_kept_token_has_logprob_zero(device, filters):
    logits = make_logits("softmax", 4, 3000, device)
    token, logprob, raw_logprob = sl.sample_with_logprobs(logits, **filters)
    assert logprob.tolist() == [0] * 4
    torch.testing.assert_close(raw_logprob, logits.log_softmax(1).amax(1))
    assert sl.logprobs(logits, (token + 1) % 3000, **filters).logprob.tolist() == [-INF] * 4


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_tokens_outside_the_vocabulary(device, dtype):
    tokens = torch.tensor([-1, -100, 8, torch.iinfo(dtype).min, 7], dtype=dtype, device=device)
    for scores in sl.logprobs(torch.zeros(5, 8, device=device), tokens):
        assert scores.isnan().tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("temperature", [1e-30, 1, 1e30, INF])
def test_masked_tokens(device, temperature):
    least = torch.finfo(torch.float32).min
    logits = torch.tensor([0, -INF, least], device=device).expand(3, -1)
    scores = sl.logprobs(logits, torch.arange(3, device=device), temperature=temperature)
    assert scores.raw_logprob.tolist() == pytest.approx([0, -INF, least])
    assert scores.logprob[1] == -INF
    assert not scores.logprob.isnan().any()


def test_shapes_and_no_gradient(device):
    logits = torch.randn(2, 3, 50, device=device, requires_grad=True)
    temperature = torch.ones(2, 1, device=device, requires_grad=True)
    drawn = sl.sample_with_logprobs(logits, temperature=temperature)
    scores = sl.logprobs(logits, drawn.token[..., None], temperature=temperature)
    for part in [*drawn, *scores]:
        assert part.shape == (2, 3)
        assert not part.requires_grad
    torch.testing.assert_close(scores.logprob, scores.raw_logprob)


def score_shifted(logits, tokens, temperature):
    """As a trainer does, whose last position has no next token."""
    return sl.logprobs(logits[..., :-1, :], tokens[..., 1:], temperature=temperature, top_k=500)


# Sequences of 129 such rows are scored one at a time, and shorter ones are copied together.
@pytest.mark.parametrize("batch", [(2, 130), (2, 1, 130), (3, 5), (0, 130)])
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_slice_of_sequences_scores_as_its_copy_does(device, batch, is_shared):
    logits = torch.randn(*batch, 2**15, device=device)
    tokens = logits.argmax(-1).roll(1, -1)
    shape = () if is_shared else (*batch[:-1], batch[-1] - 1)
    temperature = 0.5 + torch.rand(shape, device=device)
    expected = sl.logprobs(
        logits[..., :-1, :].contiguous(), tokens[..., 1:], temperature=temperature, top_k=500
    )
    scores = score_shifted(logits, tokens, temperature)
    assert scores.logprob.isfinite().all()
    assert all(map(torch.equal, scores, expected))


@pytest.mark.gpu
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_slice_of_long_sequences_is_not_copied(is_compiled):
    logits = torch.randn(3, 130, 2**15, device="cuda")
    arguments = logits, logits.argmax(-1).roll(1, -1), 0.7
    score = torch.compile(score_shifted, fullgraph=True) if is_compiled else score_shifted
    assert all(map(torch.equal, score(*arguments), score_shifted(*arguments)))
    assert peak_bytes(lambda: score(*arguments)) < logits[0, 0].nbytes
