"""The sorting kernels among streams, threads, CUDA graphs and neighbouring kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import sortilege as sl
from tests.graphs import capture, first_call_output
from tests.memory import no_room_for
from tests.sort_cases import assert_sorted, bits
from tools.bench.values import make_values

pytestmark = pytest.mark.gpu

each_method = pytest.mark.parametrize(
    ("name", "length", "dtype"),
    [
        ("normal", 5000, torch.float32),
        ("normal", 10_000, torch.float32),
        ("normal", 50_000, torch.bfloat16),
        ("normal", 50_000, torch.float32),
        ("nested", 400_000, torch.int32),
        ("half_zeros", 2_000_000, torch.float32),
    ],
)


@each_method
def test_two_new_threads_on_two_streams(name, length, dtype):
    # The blocks of an overflow wait for each other, and here they do not all run at once.
    rows = [make_values(each, length, "cuda").to(dtype) for each in [name, "and_of_3"]]
    expected = [bits(sl.sort_values(row)) for row in rows]
    torch.cuda.synchronize()

    def all_agree(row, result):
        with torch.cuda.stream(torch.cuda.Stream()):
            return all(
                torch.stack(
                    [(bits(sl.sort_values(row)) == result).all() for _ in range(1000)]
                ).tolist()
            )

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(all_agree, rows, expected))


def test_a_first_call_from_a_thread_that_has_not_used_cuda():
    x = torch.randn(100, device="cuda")
    out = torch.empty_like(x)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sl.sort_values, x, out=out).result()
    assert_sorted(out, x)


def test_a_slow_producer_on_a_side_stream():
    x = torch.zeros(50_000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        assert (sl.sort_values(x) == 1).all()


@each_method
def test_each_sort_follows_one_that_used_its_input_output_and_scratch(name, length, dtype):
    rows = [make_values(name, length, "cuda").to(dtype) for _ in range(2)]
    expected = [sl.sort_values(row) for row in rows]
    first, second = (torch.empty_like(rows[0]) for _ in range(2))

    def run():
        verdicts = []
        for step in range(334):
            sl.sort_values(rows[step % 2], descending=True, out=first)
            sl.sort_values(first, out=second)
            sl.sort_values(rows[1 - step % 2], out=first)
            verdicts += [
                (second == expected[step % 2]).all(),
                (first == expected[1 - step % 2]).all(),
            ]
        return torch.stack(verdicts)

    graph, verdicts = capture(run)
    graph.replay()
    assert verdicts.all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [5000, 100_000, 3_000_000])
def test_replays_follow_the_data_after_another_graph_is_deleted(length, dtype):
    x = torch.randn(length, device="cuda").to(dtype)
    other = capture(lambda: sl.sort_values(x))
    graph, result = capture(lambda: sl.sort_values(x))
    del other
    torch.cuda.empty_cache()
    for name in ["all_equal", "tight_cluster", "nested", "normal"]:
        x.copy_(make_values(name, length, "cuda"))
        graph.replay()
        assert_sorted(result, x)


def test_calls_never_synchronise():
    x = make_values("half_zeros", 100_000, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [sl.sort_values(each) for each in [x, x[::2], x.half()]]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_sorted(results[0], x)


def test_the_first_call_of_a_process_can_be_captured():
    call = "sl.sort_values(eye.flatten().repeat(10_000).float())[59_999:60_001]"
    assert first_call_output(call) == "[0.0, 1.0]"


def test_running_out_of_memory_for_scratch_is_recoverable():
    x = torch.randn(10**7, device="cuda")
    before = x.clone()
    with no_room_for(x), pytest.raises(torch.OutOfMemoryError):
        sl.sort_values(x, out=x)
    assert torch.equal(x, before)
    assert_sorted(sl.sort_values(x, out=x), before)
