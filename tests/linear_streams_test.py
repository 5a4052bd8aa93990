"""The linear kernel among streams, threads, CUDA graphs and neighbouring kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import sortilege as sl
from tests.graphs import capture, first_call_output
from tests.linear_cases import operands

pytestmark = pytest.mark.gpu


def test_two_new_threads_on_two_streams():
    inputs = [operands(tokens, 2048, 1024, "cuda")[:3] for tokens in [4, 200]]
    expected = [sl.linear(*given) for given in inputs]
    torch.cuda.synchronize()

    def all_agree(given, result):
        with torch.cuda.stream(torch.cuda.Stream()):
            return bool((torch.stack([sl.linear(*given) for _ in range(1000)]) == result).all())

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(all_agree, inputs, expected))


def test_a_first_call_from_a_thread_that_has_not_used_cuda():
    x, weight, _, out = operands(4, 64, 64, "cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sl.linear, x, weight, out=out).result()
    assert torch.equal(out, sl.linear(x, weight))


def test_a_slow_producer_on_a_side_stream():
    x = torch.zeros(4, 64, device="cuda", dtype=torch.float16)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        assert (sl.linear(x, x) == 64).all()


@pytest.mark.parametrize("written", ["x", "weight", "bias", "residual"])
def test_the_previous_kernel_writes_an_input(written):
    # A deep product on a few multiprocessors, so that the next kernel starts long before it ends.
    deep = operands(128, 64, 16_384, "cuda")
    x, weight, bias, residual = operands(64, 64, 64, "cuda")
    given = {"x": x, "weight": weight, "bias": bias, "residual": residual}
    buffer = torch.empty_like(x)
    given[written] = buffer[0] if written == "bias" else buffer

    def run(steps, between):
        results = []
        for step in range(steps):
            sl.linear(deep[0][step % 2 :: 2], deep[1], out=buffer)
            between()
            results.append(sl.linear(**given))
        return torch.stack(results)

    expected = run(2, torch.cuda.synchronize)
    graph, results = capture(lambda: run(1000, lambda: None))
    graph.replay()
    assert torch.equal(results, expected.repeat(500, 1, 1))


def test_the_previous_kernel_still_reads_our_output():
    x, weight, _, _ = operands(8, 64, 16_384, "cuda")
    zeros = x.new_zeros(16_384, 8)
    expected = sl.linear(x, weight)

    def run():
        results = []
        for _ in range(1000):
            reused = x.clone()
            results.append(sl.linear(reused, weight))
            sl.linear(zeros[:8], zeros, out=reused)
        return torch.stack(results)

    graph, results = capture(run)
    graph.replay()
    assert (results == expected).all()


def test_replays_follow_the_data_after_another_graph_is_deleted():
    x, weight, _, _ = operands(16, 256, 77, "cuda")
    other = capture(lambda: sl.linear(x, weight))
    graph, result = capture(lambda: sl.gated_linear(x, weight))
    del other
    torch.cuda.empty_cache()
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(result, sl.gated_linear(x, weight))


def test_calls_never_synchronise():
    x, weight, bias, _ = operands(16, 256, 77, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [sl.linear(x, weight, bias) for _ in range(100)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(results[0], results[-1])


def test_the_first_call_of_a_process_can_be_captured():
    assert first_call_output("sl.linear(eye, eye)[1]") == "[0.0, 1.0, 0.0]"


def test_running_out_of_memory_is_recoverable():
    one = torch.ones(1, 1, device="cuda", dtype=torch.float16)
    with pytest.raises(torch.OutOfMemoryError):
        sl.linear(one.expand(1, 2**24), one.expand(2**17, 2**24))
    assert sl.linear(one, one).item() == 1
