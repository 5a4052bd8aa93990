"""Launches the sampler at each cluster size, and holds it to a float64 race."""

import enum
import math

import torch

from sortilege import _kernels
from sortilege._sampling_types import ORDERS, Draw, Filters, Scores
from tests import oracle
from tests.cases import as_tensors

CLUSTER_SIZES = [1, 2, 3, 4, 8, 16]
SMALL_BLOCK = -1  # In place of a cluster's size.
ALL_SIZES = [SMALL_BLOCK, *CLUSTER_SIZES]
MAX_ROW_BYTES = {SMALL_BLOCK: 40 * 1024, 1: 320 * 1024}
SEED, OFFSET = 0x1234_5678_9ABC_DEF0, 0x0FED_CBA9_8765_4321


class Route(enum.IntEnum):
    INVALID = 0
    GREEDY = 1
    GATHER = 2
    RADIX_THEN_GATHER = 3
    FIRST_DRAW = 4
    SIEVE = 5
    LATER_ROUND = 6
    TOO_CLOSE_TO_CALL = 7


class Detour(enum.IntFlag):
    GATHER_FROM_SURVEY = 1 << 8
    SORT_FOUR_TO_A_LANE = 1 << 9
    DECIDE_AMONG_MANY = 1 << 10
    MIN_P_KEEPS_MANY = 1 << 11
    WIDER_NUCLEUS_WINDOW = 1 << 12
    SURPLUS_TIES_AT_CUT = 1 << 13
    SETTLE_TIES = 1 << 14
    TALLY = 1 << 15
    NO_TALLY_ACROSS_ZERO = 1 << 16
    NO_TALLY_OF_MANY_STRETCHES = 1 << 17
    SIEVE_AMONG_TIES = 1 << 18
    BOUND_IN_LATER_PASS = 1 << 19
    SHORTLIST = 1 << 20
    SHORTLIST_OVERFLOW = 1 << 21
    CUT_ABOVE_SHORTLIST = 1 << 22
    PAIRWISE_CUT = 1 << 23


ROUTE_BITS = 0xFF


def launch(values, rows, blocks, order=None, task="sample", bits=ROUTE_BITS):
    """Returns the task's outputs, then the routes. Given an order, the values are logits.

    `rows` has the filters of each row, and row i has the seed SEED + i.
    """
    filters = as_tensors(rows, "cuda")
    seeds = SEED + torch.arange(len(rows), device="cuda")
    tokens, routes = torch.full_like(seeds, -7), torch.zeros_like(seeds).int()
    scores, filtered = torch.zeros(2, len(rows), device="cuda"), values.clone()
    # compute-sanitizer 13.0 itself fails on a grid of many clusters of 16, whatever the kernel.
    step = 1 if blocks == 16 else len(rows)
    for part in [slice(start, start + step) for start in range(0, len(rows), step)]:
        _kernels.run_sampler(
            (filtered if task == "filter" else values)[part],
            order is not None,
            Filters(*[value[part] for value in filters.values()], ORDERS.index(order or ORDERS[0])),
            None if task == "filter" else Draw(seeds[part], OFFSET, False, -1, tokens[part]),
            Scores(0, *scores[:, part]) if task == "score" else None,
            filtered[part] if task == "filter" else None,
            routes[part],
            blocks,
        )
    routes &= bits
    if task == "filter":
        return filtered, routes.tolist()
    return (tokens.tolist(), *([scores] if task == "score" else []), routes.tolist())


def detours(logits, rows, task="sample", blocks=2):
    return launch(logits, rows, blocks, "sequential", task, ~ROUTE_BITS)[-1]


def check_mixes(values, rows, order=None, sizes=ALL_SIZES):
    """Returns the routes of a plain draw at each cluster size."""
    temperature = {} if order is None else {"temperature": 1.0}
    expected = [
        oracle.Filtered(row, **{**temperature, **own, "order": order})
        for row, own in zip(values.cpu(), rows, strict=True)
    ]
    winners = [oracle.race_token(row, SEED + i, OFFSET, 0) for i, row in enumerate(expected)]
    routes, described = {}, []
    for blocks in sizes:
        if values[0].nbytes > MAX_ROW_BYTES.get(blocks, math.inf):
            continue
        tokens, routes[blocks] = launch(values, rows, blocks, order)
        assert tokens == winners, f"clusters of {blocks}, routes {routes[blocks]}"
        if order is not None:
            tokens, scores, _ = launch(values, rows, blocks, order, "score")
            assert tokens == winners, f"clusters of {blocks}, with scores"
            described.append((scores, launch(values, rows, blocks, order, "filter")[0]))
            assert all(map(torch.equal, described[0], described[-1])), f"clusters of {blocks}"
    if described:
        for row, kept in zip(expected, described[0][1].isfinite().cpu().numpy(), strict=True):
            row.assert_keeps(kept)
    return routes


def check_race(probs, ks, sizes=ALL_SIZES):
    return check_mixes(probs, [{"top_k": k} for k in ks], sizes=sizes)
