"""A million mixed calls, on several streams and threads, beside other traffic to memory.

Each thread repeats a program of random calls, whose inputs, results and scratch lie between guards.
After each round, all but the scratch has to be as it was when the calls ran one at a time.
"""

import itertools
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch

import sortilege as sl
from tests.arena import Arena, diverting_allocations
from tests.graphs import capture
from tools.bench.random_calls import FUNCTIONS, Call, copy_view, draw


class Load(NamedTuple):
    """Of one thread."""

    calls: int
    each: int  # Calls of each function in its program.
    elements: int  # The most in a tensor.
    arena_bytes: int


LOADS = [
    Load(500_000, 20, 10**4, 2**27),
    Load(400_000, 20, 3 * 10**5, 2**29),
    Load(100_000, 10, 3 * 10**6, 2**30),
    Load(10_000, 3, 3 * 10**7, 2**31),
]


def repeatable_calls(first_seed, count, most_elements, device):
    for seed, function in zip(range(first_seed, first_seed + count), itertools.cycle(FUNCTIONS)):
        call = draw(function, seed, most_elements, device)
        if function.startswith("sample") and "seed" not in call.arguments:
            call.arguments.update(seed=seed, offset=torch.tensor(0, device=device))
        yield call


class Program:
    def __init__(self, calls, arena):
        self._arena = arena
        self.calls = [call.with_tensors(lambda x: copy_view(x, arena.like)) for call in calls]
        self._inputs = len(arena.spans)
        self._before = arena.memory.clone()
        self.faults = torch.zeros((), dtype=torch.int64, device=arena.memory.device)

        # Inputs and guards are expected to stay as they were before any call.
        self._expected, self._checked = self._before.clone(), torch.ones_like(self._before).bool()
        for call in self.calls:
            call.run()  # The first of its kind allocates more.
        results = self._run(after_call=lambda: self.faults.item())
        for span in arena.spans[self._inputs :]:
            self._checked[span] = False
        for span in map(arena.span_of, results):
            self._checked[span] = True
            self._expected[span] = arena.memory[span]

    def round(self):
        self._arena.memory.copy_(self._before)
        self._run(after_call=lambda: None)
        self.faults += ((self._arena.memory != self._expected) & self._checked).any()

    def _run(self, after_call):
        arena, results = self._arena, []
        del arena.spans[self._inputs :]
        for call in self.calls:
            with arena.serving():
                result = call.run()
            after_call()
            results += [result] if isinstance(result, torch.Tensor) else result
        # What PyTorch's own functions make, as on the portable path, lies elsewhere.
        return [each if arena.holds(each) else arena.like(each).copy_(each) for each in results]


@pytest.fixture(autouse=True)
def _divert_allocations():
    with diverting_allocations():
        yield


def test_a_round_repeats_each_function(device):
    calls = repeatable_calls(0, 4 * len(FUNCTIONS), 5000, device)
    program = Program(calls, Arena(2**24, device))
    program.round()
    assert program.faults == 0


@pytest.mark.gpu
def test_results_and_scratch_come_from_the_arena():
    x, arena = torch.randn(10**5, device="cuda"), Arena(2**26, "cuda")
    sl.sort(x)
    with arena.serving():
        assert all(map(arena.holds, sl.sort(x)))
    assert len(arena.spans) == 3


@pytest.mark.parametrize("fault", ["result", "input", "before", "after"])
def test_a_round_finds_a_wrong_element(device, fault):
    steps = itertools.count()

    class Faulty(Call):
        def run(self):
            result, scratch = super().run(), self.input.new_empty(8).random_()
            place, step = {"result": (result, 0), "input": (self.input, 0)}.get(
                fault, (scratch, -1 if fault == "before" else 8)
            )
            if next(steps) == 3:
                place.as_strided([], [], place.storage_offset() + step).fill_(-1)
            return result

    call = Faulty("sort_values", "", {"x": torch.rand(100, device=device)})
    program = Program([call], Arena(2**14, device))
    for expected in [0, 1]:
        program.round()
        assert program.faults == expected


def repeat(program, graph, calls):
    """Mostly by replays, since Python could not keep several streams busy."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for number in range(math.ceil(calls / len(program.calls))):
            (program.round if number % 32 == 0 else graph.replay)()
        return program.faults.item()


def copy_until(stop):
    with torch.cuda.stream(torch.cuda.Stream()):
        source, target = torch.empty(2, 2**28, dtype=torch.uint8, device="cuda")
        while not stop.wait(0.0005):
            target.copy_(source)
            torch.cuda.current_stream().synchronize()


@pytest.mark.gpu
@pytest.mark.usefixtures("return_memory")
def test_a_million_calls():
    programs = [
        Program(
            repeatable_calls(1000 * number, load.each * len(FUNCTIONS), load.elements, "cuda"),
            Arena(load.arena_bytes, "cuda"),
        )
        for number, load in enumerate(LOADS)
    ]
    graphs = [capture(program.round)[0] for program in programs]
    torch.cuda.synchronize()

    stop = threading.Event()
    with ThreadPoolExecutor(len(LOADS) + 1) as pool:
        traffic = pool.submit(copy_until, stop)
        try:
            faults = list(pool.map(repeat, programs, graphs, [load.calls for load in LOADS]))
        finally:
            stop.set()
        traffic.result()
    assert faults == [0] * len(LOADS)
