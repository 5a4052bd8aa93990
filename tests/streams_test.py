"""Streams, threads, CUDA graphs and neighbouring kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import sortilege as sl
from tests.cases import MIXES, as_tensors
from tests.graphs import capture, first_call_output
from tools.bench.rows import make_logits, make_rows


def steps(probs, count, seed=3):
    return torch.stack(
        [sl.sample_from_probs(probs, top_k=50, seed=seed, offset=step) for step in range(count)]
    )


def test_two_new_threads(device):
    probs = make_rows("softmax", 4, 5000, device)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda seed: steps(probs, 100, seed), [1, 2]))
    assert torch.equal(torch.stack(results), torch.stack([steps(probs, 100, s) for s in [1, 2]]))


@pytest.mark.gpu
def test_two_streams():
    inputs = [make_rows(pattern, 8, 151_936, "cuda") for pattern in ["softmax", "four_values"]]
    expected = [steps(probs, 1000) for probs in inputs]
    streams = [torch.cuda.Stream() for _ in inputs]
    results = torch.empty(2, 1000, 8, dtype=torch.int64, device="cuda")
    torch.cuda.synchronize()
    for step in range(1000):
        for probs, stream, result in zip(inputs, streams, results, strict=True):
            with torch.cuda.stream(stream):
                sl.sample_from_probs(probs, top_k=50, seed=3, offset=step, out=result[step])
    torch.cuda.synchronize()
    assert torch.equal(results, torch.stack(expected))


@pytest.mark.gpu
def test_a_slow_producer_on_a_side_stream():
    probs = torch.zeros(4, 5000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        probs[:, 77] = 1
        assert sl.sample_from_probs(probs, top_k=5, seed=0, offset=0).tolist() == [77] * 4


@pytest.mark.gpu
def test_the_previous_kernel_writes_an_input():
    sources = make_rows("softmax", 16, 151_936, "cuda").view(2, 8, -1)
    probs = torch.empty_like(sources[0])

    def run(after_kernel):
        # Each step's seeds are the tokens of the step before.
        tokens = [torch.arange(8, device="cuda")]
        for step in range(1000):
            if step % 2 == 0:
                torch.mul(sources[step // 2 % 2], 2, out=probs)
                after_kernel()
            tokens.append(sl.sample_from_probs(probs, top_k=50, seed=tokens[-1], offset=tokens[0]))
            after_kernel()
        return torch.stack(tokens)

    expected = run(torch.cuda.synchronize)
    graph, tokens = capture(lambda: run(lambda: None))
    graph.replay()
    assert torch.equal(tokens, expected)


@pytest.mark.gpu
def test_the_previous_kernel_still_reads_our_output():
    slow, quick = make_rows("all_equal", 64, 151_936, "cuda"), torch.ones(64, 1, device="cuda")
    seeds = torch.arange(64, device="cuda")
    expected = sl.sample_from_probs(slow, seed=seeds, offset=seeds)

    def run():
        results = []
        for _ in range(1000):
            reused = seeds.clone()
            results.append(sl.sample_from_probs(slow, seed=reused, offset=seeds))
            sl.sample_from_probs(quick, seed=seeds, offset=seeds, out=reused)
        return torch.stack(results)

    graph, results = capture(run)
    graph.replay()
    assert (results == expected).all()


@pytest.mark.gpu
def test_ten_thousand_calls_never_synchronise():
    probs = make_rows("softmax", 2, 32_000, "cuda")
    top_k = torch.tensor([1, 1], device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        tokens = [sl.sample_from_probs(probs, top_k=top_k) for _ in range(10_000)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (torch.stack(tokens) == probs.argmax(1)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "portable"])
def test_replays_follow_the_data_and_the_offset(dtype):
    probs = make_rows("softmax", 8, 50_000, "cuda").to(dtype)
    offset = torch.zeros((), dtype=torch.int64, device="cuda")
    graph, tokens = capture(lambda: sl.sample_from_probs(probs, top_k=50, seed=1, offset=offset))
    for step, pattern in enumerate(["softmax", "all_equal", "one_lane"]):
        probs.copy_(make_rows(pattern, 8, 50_000, "cuda"))
        offset.fill_(step)
        graph.replay()
        assert torch.equal(tokens, sl.sample_from_probs(probs, top_k=50, seed=1, offset=step))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=["kernel", "portable"])
def test_a_serving_step_in_a_graph_follows_its_filters(dtype):
    rows = [*MIXES.values()]
    sources = make_logits("softmax", 2 * len(rows), 50_257, "cuda").to(dtype).view(2, len(rows), -1)
    logits, filters = torch.empty_like(sources[0]), as_tensors(rows, "cuda")

    def run(after_kernel):
        # Each kernel reads what the one before it wrote, or overwrites what that one read.
        tokens, results = torch.arange(len(rows), device="cuda"), []
        for step in range(200 if dtype == torch.bfloat16 else 2):
            sl.filter_logits(sources[step % 2], min_p=1e-6, out=logits)
            after_kernel()
            tokens = sl.sample(logits, **filters, seed=tokens, offset=tokens)
            after_kernel()
            results.append(sl.logprobs(logits, tokens, **filters).logprob)
            after_kernel()
        return torch.stack(results)

    graph, results = capture(lambda: run(lambda: None))
    for _ in range(2):
        for values in filters.values():
            values.copy_(values.roll(1))
        graph.replay()
        assert torch.equal(results, run(torch.cuda.synchronize))


@pytest.mark.gpu
def test_replays_draw_afresh_after_another_graph_is_deleted():
    probs = torch.ones(16, 1000, device="cuda")
    other = capture(lambda: sl.sample_from_probs(probs))
    graph, tokens = capture(lambda: sl.sample_from_probs(probs, top_k=500))
    del other
    torch.cuda.empty_cache()
    draws = set()
    for _ in range(5):
        graph.replay()
        assert ((tokens >= 0) & (tokens < 500)).all()
        draws.add(tuple(tokens.tolist()))
    assert len(draws) == 5


@pytest.mark.gpu
def test_capture_refuses_an_int_offset():
    probs = torch.ones(2, 10, device="cuda")
    with pytest.raises(ValueError, match="offset must be a tensor during CUDA graph capture"):
        capture(lambda: sl.sample_from_probs(probs + 1, seed=1, offset=0))


@pytest.mark.gpu
def test_the_first_call_of_a_process_can_be_captured():
    call = "sl.sample_from_probs(eye.float(), top_k=2)"
    assert first_call_output(call) == "[0, 1, 2]"


@pytest.mark.gpu
def test_running_out_of_memory_is_recoverable():
    # Columns with a stride of 0 have to be copied, which takes 4 TB.
    with pytest.raises(torch.OutOfMemoryError):
        sl.sample_from_probs(torch.ones(1, device="cuda").expand(2**16, 2**24))
    assert sl.sample_from_probs(torch.eye(2, device="cuda")).tolist() == [0, 1]
