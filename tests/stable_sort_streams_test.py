"""sort and topk among streams, threads, CUDA graphs and neighbouring kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import sortilege as sl
from tests.graphs import capture, first_call_output
from tests.memory import no_room_for
from tests.sort_cases import assert_first, stable_order
from tools.bench.values import make_values

pytestmark = pytest.mark.gpu

each_route = pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [
        (3000, 3000, torch.float32),
        (200_000, 200_000, torch.float32),
        (1_000_000, 1_000_000, torch.bfloat16),
        (3_100_000, 3_100_000, torch.float32),
        (100_000, 50, torch.bfloat16),
        (100_000, 10_000, torch.float32),
    ],
)


@each_route
def test_two_new_threads_on_two_streams(length, k, dtype):
    # The tiles of a radix pass wait for each other, and here they do not all run at once.
    rows = [make_values(name, length, "cuda").to(dtype) for name in ["normal", "half_zeros"]]
    expected = [stable_order(row, descending=True)[:k] for row in rows]
    torch.cuda.synchronize()

    def all_agree(row, indices):
        with torch.cuda.stream(torch.cuda.Stream()):
            verdicts = [(sl.topk(row, k).indices == indices).all() for _ in range(1000)]
            return all(torch.stack(verdicts).tolist())

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(all_agree, rows, expected))


@each_route
def test_each_call_follows_one_that_wrote_its_input_and_used_its_memory(length, k, dtype):
    rows = [torch.randn(length, device="cuda").to(dtype) for _ in range(2)]
    expected = [stable_order(row.sort().values, descending=True)[:k] for row in rows]

    def run():
        results = (sl.topk(sl.sort(rows[step % 2]).values, k).indices for step in range(250))
        return torch.stack(
            [(each == expected[step % 2]).all() for step, each in enumerate(results)]
        )

    graph, verdicts = capture(run)
    for _ in range(4):
        graph.replay()
        assert verdicts.all()


@each_route
def test_replays_follow_the_data(length, k, dtype):
    x = torch.randn(length, device="cuda").to(dtype)
    graph, result = capture(lambda: sl.topk(x, k))
    for name in ["all_equal", "specials", "1000_of_each", "normal"]:
        x.copy_(make_values(name, length, "cuda"))
        graph.replay()
        assert_first(result, x, k, descending=True)


def test_the_first_call_of_a_process_can_be_captured():
    assert first_call_output("sl.topk(eye.flatten().repeat(10_000), 4).indices") == "[0, 4, 8, 9]"


def test_a_repeated_call_that_runs_out_of_memory_gives_back_what_it_took():
    x = torch.randn(10**7, device="cuda")
    expected = sl.sort(x)
    room_for_values = torch.empty_like(x)
    with no_room_for(x):
        del room_for_values
        before = torch.cuda.memory_allocated()
        with pytest.raises(torch.OutOfMemoryError):
            sl.sort(x)
        assert torch.cuda.memory_allocated() <= before
    assert torch.equal(sl.sort(x).indices, expected.indices)
