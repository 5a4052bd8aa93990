"""Strides, alignment, batch shapes, `out=` and sizes at the limits."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from tests.cases import DTYPES, MIXES
from tools.bench.rows import make_rows

SEEDED = {"seed": 11, "offset": 12}


@settings(max_examples=100)
@given(
    dtype=st.sampled_from(DTYPES),
    vocabulary=st.integers(1, 40) | st.integers(1, 20_000),
    start=st.integers(0, 9),
    padding=st.integers(0, 9),
    step=st.sampled_from([1, 1, 1, 2]),
    k=st.sampled_from([0, 1, 5, 700, 1500]),
)
def test_views_match_contiguous_copies(device, dtype, vocabulary, start, padding, step, k):
    end = start + vocabulary * step
    buffer = torch.full((9, end + padding), float("nan"), dtype=dtype, device=device)
    view = buffer[:, start:end:step].copy_(make_rows("uniform", 9, vocabulary, device) + 0.01)
    before = buffer.clone()
    tokens = sl.sample_from_probs(view, top_k=k, **SEEDED)
    assert (tokens >= 0).all()
    assert torch.equal(tokens, sl.sample_from_probs(view.clone(), top_k=k, **SEEDED))
    torch.testing.assert_close(buffer, before, rtol=0, atol=0, equal_nan=True)


@settings(max_examples=150)
@given(
    dtype=st.sampled_from(DTYPES),
    vocabulary=st.integers(1, 40) | st.integers(1, 20_000) | st.integers(1020, 1030),
    starts=st.tuples(st.integers(0, 9), st.integers(0, 9)),
    padding=st.integers(0, 9),
    step=st.sampled_from([1, 1, 1, 2]),
    mix=st.sampled_from(sorted(MIXES)),
)
def test_views_of_logits(device, dtype, vocabulary, starts, padding, step, mix):
    def padded(start):
        end = start + vocabulary * step
        buffer = torch.full((9, end + padding), float("nan"), dtype=dtype, device=device)
        return buffer, buffer[:, start:end:step]

    logits = torch.randn(9, vocabulary, dtype=dtype, device=device)
    (in_buffer, view), (out_buffer, out) = map(padded, starts)
    drawn = sl.sample_with_logprobs(view.copy_(logits), **MIXES[mix], **SEEDED)
    assert all(map(torch.equal, drawn, sl.sample_with_logprobs(logits, **MIXES[mix], **SEEDED)))

    expected = sl.filter_logits(logits, **MIXES[mix])
    for buffer, target in [(out_buffer, out), (in_buffer, view)]:
        assert torch.equal(view, logits)
        assert sl.filter_logits(view, **MIXES[mix], out=target) is target
        assert torch.equal(target, expected)
        assert buffer.isnan().sum() == buffer.numel() - target.numel()


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1, 9), (2, 3), (300, 33), (9, 2051)])
def test_strided_rows_keep_every_element(device, dtype, shape):
    count, vocabulary = shape
    for view in [
        torch.randn(vocabulary, count, dtype=dtype, device=device).T,
        torch.randn(count, 3 * vocabulary, dtype=dtype, device=device)[:, 2::3],
        torch.randn(count, 1, dtype=dtype, device=device).expand(shape),
        torch.randn(2 * vocabulary, dtype=dtype, device=device)[1::2].expand(shape),
    ]:
        assert torch.equal(sl.filter_logits(view), view)


@pytest.mark.parametrize("overlapped", ["next_row", "next_column", "top_p"])
def test_filtered_logits_may_overlap_an_input(device, overlapped):
    buffer = torch.rand(2, 601, 300, device=device)
    logits, top_p = buffer[0, :-1, :-1], buffer[1, :-1, 0].flip(0)
    out = buffer[0, 1:, :-1] if overlapped == "next_row" else buffer[0, :-1, 1:]
    if overlapped == "top_p":
        out, top_p = buffer[1, :-1, :-1], buffer[1, 1:, 0]
    expected = sl.filter_logits(logits, top_p=top_p)
    assert torch.equal(sl.filter_logits(logits, top_p=top_p, out=out), expected)


@pytest.mark.parametrize("batch", [(), (0,), (3, 0), (2, 1, 3)])
def test_batch_shapes_of_logits(device, batch):
    logits = torch.tensor([0.0, 0, 9, 0], device=device).expand(*batch, 4)
    expected = torch.tensor([0.0, 0, 1, 0], device=device).log().add(9).expand_as(logits)
    for out in [None, torch.empty_like(logits.contiguous())]:
        assert torch.equal(sl.filter_logits(logits, top_p=0.5, out=out), expected)
    token, logprob, _ = sl.sample_with_logprobs(logits, top_p=0.5)
    assert torch.equal(token, torch.full(batch, 2, device=device))
    assert torch.equal(sl.logprobs(logits, token, top_p=0.5).logprob, logprob)


@pytest.mark.parametrize("k", [None, 50, 2000])
@pytest.mark.parametrize(("vocabulary", "padded"), [(100_278, 100_288), (50_257, 50_304), (1, 8)])
def test_padding_is_never_read(device, vocabulary, padded, k):
    buffer = make_rows("softmax", 4, padded, device)
    buffer[:, vocabulary:] = 1e30
    view = buffer[:, :vocabulary]
    tokens = sl.sample_from_probs(view, top_k=k, **SEEDED)
    assert torch.equal(tokens, sl.sample_from_probs(view.contiguous(), top_k=k, **SEEDED))
    tokens = sl.sample(view, top_k=k, top_p=0.9, **SEEDED)
    assert torch.equal(tokens, sl.sample(view.contiguous(), top_k=k, top_p=0.9, **SEEDED))


@pytest.mark.parametrize("shape", [(), (1, 1), (2, 1), (1, 3), (2, 3), (2, 3, 1), (1, 3, 1)])
@pytest.mark.parametrize(
    "dtype", [torch.int32, torch.int64, torch.float32, torch.uint8, torch.half]
)
def test_parameters_broadcast(device, shape, dtype):
    probs = make_rows("uniform", 6, 500, device).view(3, 2, 500).transpose(0, 1)
    k = torch.randint(1, 9, shape, device=device)
    flat_k = (k.squeeze(-1) if len(shape) == 3 else k).expand(2, 3).reshape(6)
    expected = sl.sample_from_probs(probs.reshape(6, 500), top_k=flat_k, **SEEDED).view(2, 3)
    assert torch.equal(sl.sample_from_probs(probs, top_k=k.to(dtype), **SEEDED), expected)


def test_strided_parameters(device):
    probs = make_rows("uniform", 7, 500, device)
    table = torch.randint(1, 99, (7, 3), device=device)
    strided = dict(zip(["top_k", "seed", "offset"], table.T, strict=True))
    packed = {name: column.contiguous() for name, column in strided.items()}
    assert torch.equal(
        sl.sample_from_probs(probs, **strided), sl.sample_from_probs(probs, **packed)
    )


@pytest.mark.parametrize("batch", [(), (0,), (3, 0), (2, 1, 3)])
def test_batch_shapes(device, batch):
    probs = torch.tensor([0.0, 0, 1, 0], device=device).expand(*batch, 4)
    expected = torch.full(batch, 2, device=device)
    assert torch.equal(sl.sample_from_probs(probs, top_k=expected), expected)
    out = torch.zeros_like(expected)
    assert sl.sample_from_probs(probs, out=out) is out
    assert torch.equal(out, expected)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("batch", [(5,), (2, 3)])
def test_a_strided_out_leaves_its_gaps(device, batch, dtype):
    probs = torch.rand(*batch, 100, device=device)
    probs[1] = 0  # Invalid, so that a token is negative.
    buffer = torch.full((*batch, 2), -7, dtype=dtype, device=device)
    sl.sample_from_probs(probs, out=buffer[..., 0], **SEEDED)
    assert torch.equal(buffer[..., 0].long(), sl.sample_from_probs(probs, **SEEDED))
    assert (buffer[..., 1] == -7).all()


@pytest.mark.parametrize("overlapped", ["probs", "top_k", "seed", "offset"])
def test_out_may_overlap_an_input(device, overlapped):
    rows = 3000
    arguments = dict(
        zip(
            ["top_k", "seed", "offset"],
            torch.randint(1, 30, (3, 2 * rows), device=device),
            strict=True,
        )
    )
    arguments["probs"] = torch.rand(2 * rows, 64, device=device)
    # Early rows' tokens land on what late rows read.
    out = arguments[overlapped][rows // 2 :].view(-1).view(torch.int64)[:rows]
    arguments = {name: value[:rows] for name, value in arguments.items()}
    expected = sl.sample_from_probs(**arguments)
    assert torch.equal(sl.sample_from_probs(**arguments, out=out), expected)


def test_autograd_notices_a_write_to_out(device):
    tokens = torch.zeros(2, dtype=torch.int64, device=device)
    table = torch.rand(4, 3, device=device, requires_grad=True)
    loss = torch.nn.functional.embedding(tokens, table).sum()
    sl.sample_from_probs(table[:2], out=tokens)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode(device):
    with torch.inference_mode():
        out = torch.empty(3, dtype=torch.int64, device=device)
        assert sl.sample_from_probs(torch.eye(3, device=device), out=out).tolist() == [0, 1, 2]


@pytest.mark.parametrize("k", [None, 2, 2000])
def test_the_largest_vocabulary(device, k):
    probs = torch.zeros(2**24, device=device)
    probs[-1] = 1
    assert sl.sample_from_probs(probs, top_k=k) == 2**24 - 1


@pytest.mark.parametrize("k", [None, 50])
def test_offsets_past_32_bits(device, k):
    rows, vocabulary = 15_408, 151_936
    step = 1 if device == "cuda" else rows - 1  # The CPU touches only the first and last rows.
    probs = torch.empty(rows, vocabulary, dtype=torch.bfloat16, device=device)[::step].zero_()
    hot = torch.randint(vocabulary, (len(probs),), device=device)
    probs.scatter_(1, hot[:, None], 1)
    assert torch.equal(sl.sample_from_probs(probs, top_k=k), hot)
    sl.filter_logits(probs.mul_(100), top_k=k, min_p=0.5, out=probs)
    assert probs[-1].isfinite().nonzero().item() == hot[-1]
    assert torch.equal(sl.sample(probs, top_k=k, top_p=0.9), hot)
