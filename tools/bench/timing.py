"""The three ways in which every benchmark times its contenders. All results are microseconds."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping

import torch
from absl import flags
from torch import Tensor

# Takes the number of the call, from which it picks an input copy and random offsets.
type Call = Callable[[int], object]
type Timer = Callable[[Mapping[str, Call], int], dict[str, float]]

ROUNDS = flags.DEFINE_integer("rounds", 9, "A figure is the median of this many.", lower_bound=1)

_COLD_BYTES = 400_000_000  # Eight times the L2 cache.
_MAX_COPIES = 2000
_MIN_CALLS = 32
_MAX_REPLAY_MICROSECONDS = 50_000
_EAGER_CALLS = 50
_LAUNCH_COVER_CYCLES = 1_000_000


def cold_copies[Input](make: Callable[[], Input], nbytes: int = 0) -> list[Input]:
    """One input for each call, with enough distinct memory that none is found in L2.

    `nbytes` is the size of an input that is not a tensor.
    """
    first = make()
    nbytes = first.nbytes if isinstance(first, Tensor) else nbytes
    count = min(_MAX_COPIES, math.ceil(_COLD_BYTES / nbytes))
    copies = [first] + [make() for _ in range(count - 1)]
    return copies * math.ceil(_MIN_CALLS / count)


def over[Input](inputs: list[Input], function: Callable[[Input], object]) -> Call:
    return lambda call: function(inputs[call])


def take_turns(measurements: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each one's time in each round. Those run forwards and backwards, since clocks drift."""
    samples: dict[str, list[float]] = {name: [] for name in measurements}
    order = list(measurements)
    for _ in range(ROUNDS.value):
        for name in order:
            samples[name].append(measurements[name]())
        order.reverse()
    return samples


def alternate(measurements: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    return {name: statistics.median(times) for name, times in take_turns(measurements).items()}


def _device_time(work: Callable[[], object]) -> float:
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    # Keeps the GPU busy while the host queues the work, so that launching is not timed.
    torch.cuda._sleep(_LAUNCH_COVER_CYCLES)  # type: ignore[no-untyped-call]
    start.record()
    work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000


def in_graph(contenders: Mapping[str, Call], calls: int) -> dict[str, float]:
    """GPU time for a call, among many in a row in one CUDA graph."""

    def measurement(call: Call) -> Callable[[], float]:
        call(0)
        # A very slow contender gets fewer calls. The others' replays keep L2 cold for it.
        affordable = _MAX_REPLAY_MICROSECONDS / _device_time(lambda: call(0))
        count = min(calls, math.ceil(affordable))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for number in range(count):
                call(number)
        graph.replay()
        return lambda: _device_time(graph.replay) / count

    return alternate({name: measurement(call) for name, call in contenders.items()})


def isolated(contenders: Mapping[str, Call], calls: int) -> dict[str, float]:
    """GPU time between two events around one call, after L2 has been flushed."""
    ballast = torch.ones(_COLD_BYTES // 4, device="cuda")

    def measure(call: Call, numbers: Iterator[int]) -> float:
        ballast.sum()  # Reading leaves no dirty lines for the call to write back.
        return _device_time(lambda: call(next(numbers) % calls))

    def measurement(call: Call) -> Callable[[], float]:
        numbers = iter(range(ROUNDS.value))
        return lambda: measure(call, numbers)

    return alternate({name: measurement(call) for name, call in contenders.items()})


def eager(contenders: Mapping[str, Call], calls: int) -> dict[str, float]:
    """Wall time for a call from Python, among many in a row, until the GPU has finished."""

    def measurement(call: Call) -> Callable[[], float]:
        return lambda: wall_time(lambda number: call(number % calls), _EAGER_CALLS)

    return alternate({name: measurement(call) for name, call in contenders.items()})


def wall_time(call: Call, calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for number in range(calls):
        call(number)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls * 1e6


TIMERS: dict[str, Timer] = {"graph": in_graph, "isolated": isolated, "eager": eager}
