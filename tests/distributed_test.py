"""Linear layers and sampling on DTensors, over two gloo ranks that share one device."""

import copy
import datetime
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing._internal.two_tensor import TwoTensor

import sortilege as sl
from tests.manual import run_examples

RANKS = 2
FILTERS = {"temperature": 0.9, "top_p": 0.9}


def join(rank, store):
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", store, timeout, RANKS, rank)


def run(check, device, *arguments):
    torch.manual_seed(0)
    check(init_device_mesh(device, (RANKS,)), *arguments)


@pytest.fixture(scope="module")
def on_ranks(tmp_path_factory):
    """Runs a function of this file on every rank, and raises what it raises."""
    store = (tmp_path_factory.mktemp("group") / "store").as_uri()
    context = multiprocessing.get_context("spawn")
    ranks = [ProcessPoolExecutor(1, context, join, (rank, store)) for rank in range(RANKS)]

    def call(*arguments):
        for future in [rank.submit(run, *arguments) for rank in ranks]:
            future.result()

    yield call
    for rank in ranks:
        rank.shutdown()


def spread(tensor, mesh, placement):
    if placement.is_partial():
        return DTensor.from_local(tensor / RANKS, mesh, [placement])
    return distribute_tensor(tensor, mesh, [placement], src_data_rank=None)


def check_model(mesh, order, by_sequence):
    device = mesh.device_type
    whole = nn.Sequential(nn.Linear(16, 24), nn.GELU(), nn.Linear(24, 16)).to(device)
    nn.init.constant_(whole[2].bias, 3)  # So that it shows if it is added twice.
    model, tokens = copy.deepcopy(whole), Shard(1) if by_sequence else Replicate()
    plan = {"0": ColwiseParallel(input_layouts=tokens), "2": RowwiseParallel(output_layouts=tokens)}
    assert order != "replace first" or sl.replace_linears(model) == 2
    parallelize_module(model, mesh, plan)
    assert order == "replace first" or sl.replace_linears(model) == 2
    forward = torch.compile(model, backend="aot_eager") if order == "compile" else model

    x = torch.randn(3, 4, 16, device=device)
    with CommDebugMode() as traffic:
        model(spread(x, mesh, tokens).to_local())
    assert traffic.get_total_counts() == 1 + by_sequence
    y, expected = forward(spread(x, mesh, tokens).to_local()), whole(x)
    torch.testing.assert_close(y + 0, spread(expected.detach(), mesh, tokens).to_local())
    y.square().sum().backward()
    expected.square().sum().backward()
    for part, parameter in zip(model.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(part.grad.full_tensor(), parameter.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("by_sequence", [False, True])
@pytest.mark.parametrize("order", ["replace first", "shard first", "compile"])
def test_a_tensor_parallel_model_matches_the_whole_one(on_ranks, order, by_sequence):
    on_ranks(check_model, "cpu", order, by_sequence)


def check_quantised(mesh):
    # A subclass that wraps other tensors, as quantised weights do.
    layer, shard = nn.Linear(4, 4), TwoTensor(torch.ones(4, 4), torch.ones(4, 4))
    layer.weight = nn.Parameter(DTensor.from_local(shard, mesh))
    assert sl.replace_linears(layer) == 0


def test_shards_of_a_tensor_subclass_are_left_alone(on_ranks):
    on_ranks(check_quantised, "cpu")


def check_layouts(mesh):
    x, weight, bias, residual = map(torch.randn, [(3, 5, 7), (10, 7), (10,), (3, 5, 10)])
    for of_x in [Replicate(), Shard(0), Shard(1), Shard(2), Partial()]:
        for of_weight in [Replicate(), Shard(0), Shard(1)]:
            factors = spread(x, mesh, of_x), spread(weight, mesh, of_weight)
            addends = [spread(addend, mesh, Replicate()) for addend in (bias, residual)]
            y = sl.linear(*factors, addends[0], residual=addends[1])
            torch.testing.assert_close(y.full_tensor(), F.linear(x, weight, bias) + residual)
            torch.testing.assert_close(sl.linear(*factors).full_tensor(), F.linear(x, weight))
            gated = sl.gated_linear(*factors).full_tensor()
            torch.testing.assert_close(gated, sl.gated_linear(x, weight))
    factors = [spread(factor.bfloat16(), mesh, Shard(0)) for factor in (x, weight)]
    for dtype in [torch.bfloat16, torch.float32]:
        y = sl.linear(*factors, out_dtype=dtype)
        assert y.dtype == y.to_local().dtype == dtype


def test_linear_takes_any_sharding(on_ranks):
    on_ranks(check_layouts, "cpu")


def check_kernel(mesh):
    x, weight = (torch.randn(rows, 256, device="cuda").bfloat16() for rows in (6, 192))
    bias = torch.randn(192, device="cuda").bfloat16()
    whole, replicated = sl.linear(x, weight, bias), spread(x, mesh, Replicate())
    y = sl.linear(replicated, spread(weight, mesh, Shard(0)), spread(bias, mesh, Shard(0)))
    assert y.to_local().equal(whole.chunk(RANKS, 1)[dist.get_rank()])

    factors = [spread(factor, mesh, Shard(1)) for factor in (x, weight)]
    y = sl.linear(*factors, spread(bias, mesh, Replicate()), out_dtype=torch.float32)
    total = y.to_local().cpu()
    dist.all_reduce(total)
    exact = sl.linear(x, weight, bias, out_dtype=torch.float32)
    torch.testing.assert_close(total, exact.cpu(), rtol=1e-4, atol=1e-4)

    logits, seeds = torch.randn(5, 50_000, device="cuda"), torch.arange(5, device="cuda")
    tokens = sl.sample(spread(logits, mesh, Shard(0)), **FILTERS, seed=seeds, offset=1)
    expected = sl.sample(logits, **FILTERS, seed=seeds, offset=1)
    assert tokens.to_local().equal(expected.chunk(RANKS)[dist.get_rank()])


@pytest.mark.gpu
def test_the_kernels_give_a_shard_the_bits_of_the_whole(on_ranks):
    on_ranks(check_kernel, "cuda")


def check_sampling(mesh, shape, placement):
    logits, batch = 2 * torch.randn(shape), shape[:-1]
    sharded = spread(logits, mesh, placement)
    seeds, top_k = torch.randint(2**62, batch), torch.randint(1, 30, (*batch, 1))
    is_by_batch = placement.is_shard() and placement.dim < len(batch)

    def compare(function, *rows, **settings):
        ours = function(*rows, **settings)
        rows = [row.full_tensor() if isinstance(row, DTensor) else row for row in rows]
        settings = {
            name: value.full_tensor() if isinstance(value, DTensor) else value
            for name, value in settings.items()
        }
        expected = function(*rows, **settings)
        assert isinstance(ours, DTensor) or type(ours) is type(expected)
        for result, wanted in (
            zip(ours, expected, strict=True) if isinstance(ours, tuple) else [(ours, expected)]
        ):
            assert result.placements == (placement if is_by_batch else Replicate(),)
            assert result.full_tensor().equal(wanted)

    filters = {**FILTERS, "top_k": top_k}
    for seed in [
        seeds,
        spread(seeds, mesh, Shard(0) if batch else Replicate()),
        7,
        torch.tensor(7),
    ]:
        compare(sl.sample, sharded, **filters, seed=seed, offset=3)
    compare(sl.sample_with_logprobs, sharded, **filters, seed=seeds, offset=seeds)
    compare(sl.sample_from_probs, spread(logits.exp(), mesh, placement), seed=seeds, offset=3)
    compare(sl.logprobs, sharded, logits.argmax(-1), **filters)
    compare(sl.filter_logits, sharded, **filters)


@pytest.mark.parametrize(
    ("shape", "placement"),
    [
        *[((5, 101), placement) for placement in [Shard(0), Shard(1), Replicate(), Partial()]],
        *[((2, 3, 101), Shard(axis)) for axis in range(3)],
        ((1, 101), Shard(0)),
        ((101,), Shard(0)),
    ],
    ids=str,
)
def test_every_rank_draws_what_one_device_would(on_ranks, shape, placement):
    on_ranks(check_sampling, "cpu", shape, placement)


def check_unseeded(mesh):
    logits = torch.zeros(40, 100_000)
    torch.manual_seed(dist.get_rank())
    tokens = sl.sample(spread(logits, mesh, Shard(1))).to_local()
    everyone_s = DTensor.from_local(tokens[None], mesh, [Shard(0)]).full_tensor()
    assert everyone_s[0].equal(everyone_s[1])
    assert not tokens.equal(sl.sample(spread(logits, mesh, Shard(1))).to_local())
    torch.manual_seed(0)
    assert len(sl.sample(spread(logits, mesh, Shard(0))).full_tensor().unique()) > 35


def test_without_a_seed_ranks_agree_on_a_row_and_rows_are_independent(on_ranks):
    on_ranks(check_unseeded, "cpu")


def check_traffic_and_tracing(mesh):
    logits, seeds = torch.randn(4, 50), torch.arange(4)

    def draw(logits):
        return sl.sample(logits, **FILTERS, seed=seeds, offset=0)

    for axis in range(2):
        with CommDebugMode() as traffic:
            draw(spread(logits, mesh, Shard(axis)))
        assert traffic.get_total_counts() == axis
        compiled = torch.compile(draw, fullgraph=True, backend="aot_eager")
        assert compiled(spread(logits, mesh, Shard(axis))).full_tensor().equal(draw(logits))


def test_only_a_sharded_vocabulary_is_gathered_and_calls_compile(on_ranks):
    on_ranks(check_traffic_and_tracing, "cpu")


def check_gradient(mesh):
    logits = torch.randn(4, 50)
    sharded = spread(logits, mesh, Shard(1)).requires_grad_()
    sl.filter_logits(sharded, top_k=5).exp().sum().backward()
    torch.testing.assert_close(sharded.grad.full_tensor(), sl.filter_logits(logits, top_k=5).exp())


def test_gradients_reach_sharded_logits(on_ranks):
    on_ranks(check_gradient, "cpu")


def check_refusals(mesh):
    logits = spread(torch.randn(4, 50), mesh, Shard(0))
    with pytest.raises(ValueError, match="out must be None when logits is a DTensor"):
        sl.sample(logits, out=torch.zeros(4, dtype=torch.int64))
    with pytest.raises(ValueError, match=r"seed must be 0-d or have shape \[4\]"):
        sl.sample(logits, seed=torch.arange(2), offset=0)


def test_bad_arguments_are_refused_on_every_rank(on_ranks):
    on_ranks(check_refusals, "cpu")


def check_manual(mesh):
    scope = run_examples("docs/integrations.md", mesh.device_type, "More than one GPU")
    alone = sl.sample(scope["logits"].full_tensor(), top_p=0.9, seed=scope["seeds"], offset=0)
    assert scope["tokens"].equal(alone)


def test_the_manual_s_example_runs(on_ranks):
    on_ranks(check_manual, "cpu")
