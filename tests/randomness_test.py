"""Seeds, offsets and generators, and the batch invariance that per-row seeds give."""

import pytest
import torch
from scipy import stats

import sortilege as sl
from tests.cases import MIXES, as_tensors
from tools.bench.rows import make_rows

KS = [None, 50, 2000]


@pytest.fixture
def flat(device):
    return torch.ones(3000, device=device).expand(64, -1)


@pytest.fixture
def batch(device):
    """Rows, and arguments of every kind for each."""
    ks = torch.tensor([0, 1, 50, 1000, 1025, 20_000] * 8, device=device)
    seeds, offsets = torch.randint(-(2**62), 2**62, (2, len(ks)), device=device)
    probs = make_rows("softmax", len(ks), 50_257, device)
    probs[:6] = 1
    return probs, {"top_k": ks, "seed": seeds, "offset": offsets}


def sample_rows(batch, rows):
    probs, arguments = batch
    return sl.sample_from_probs(probs[rows], **{name: v[rows] for name, v in arguments.items()})


def assert_independent(first, second):
    table = stats.contingency.crosstab((first % 5).cpu(), (second % 5).cpu()).count
    assert stats.chi2_contingency(table).pvalue > 1e-6


def test_rows_and_seeds_permute_together(batch):
    order = torch.randperm(48)
    assert torch.equal(sample_rows(batch, order), sample_rows(batch, slice(None))[order])


@pytest.mark.parametrize("size", [1, 5, 16, 24])
def test_batch_size_changes_nothing(batch, size):
    parts = [sample_rows(batch, slice(start, start + size)) for start in range(0, 48, size)]
    assert torch.equal(torch.cat(parts), sample_rows(batch, slice(None)))


def test_a_batch_mate_turning_top_k_on_changes_nothing(batch):
    probs, arguments = batch
    unfiltered = sl.sample_from_probs(probs, **{**arguments, "top_k": None})
    assert torch.equal(sample_rows(batch, slice(None))[::6], unfiltered[::6])


def test_batch_mates_filters_change_nothing(device):
    logits = torch.randn(len(MIXES), 9001, device=device)
    seeded = {"seed": torch.arange(len(MIXES), device=device), "offset": 3}
    rows = [*MIXES.values()]
    tokens = sl.sample(logits, **as_tensors(rows, device), **seeded)
    for mates in [{}, {"top_k": 50}, {"temperature": 0}, {"top_p": 0.5}]:
        changed = [mates if i % 2 else row for i, row in enumerate(rows)]
        assert torch.equal(
            sl.sample(logits, **as_tensors(changed, device), **seeded)[::2], tokens[::2]
        )


@pytest.mark.parametrize("k", [1, 50, 1025])
def test_an_int_k_draws_as_a_tensor_does(batch, k):
    probs, arguments = batch
    tokens = sl.sample_from_probs(probs, **{**arguments, "top_k": k})
    same_k = arguments["top_k"] == k
    assert torch.equal(sample_rows(batch, same_k), tokens[same_k])


@pytest.mark.parametrize("k", KS)
def test_rows_offsets_and_seeds_draw_independently(device, k):
    probs = torch.ones(2001, device=device).expand(1500, -1)
    base, next_offset, next_seed = (
        sl.sample_from_probs(probs, top_k=k, seed=seed, offset=offset)
        for seed, offset in [(7, 0), (7, 1), (8, 0)]
    )
    for other in (next_offset, next_seed):
        assert_independent(base, other)
        assert_independent(base[1:], other[:-1])
        assert_independent(base[:-1], other[1:])
    assert_independent(base[1:], base[:-1])


@pytest.mark.parametrize("name", ["seed", "offset"])
def test_every_bit_counts(device, flat, name):
    bits = 1 << torch.arange(64, device=device)
    zeros = {"seed": torch.zeros_like(bits), "offset": torch.zeros_like(bits)}
    base = sl.sample_from_probs(flat, **zeros)
    assert (sl.sample_from_probs(flat, **{**zeros, name: bits}) == base).sum() <= 1


def test_only_an_int_or_0d_seed_is_shared(device, flat):
    seed = torch.tensor(3, device=device)
    shared = sl.sample_from_probs(flat, seed=3, offset=4)
    assert shared.unique().numel() > 55
    assert torch.equal(sl.sample_from_probs(flat, seed=seed, offset=seed + 1), shared)
    assert sl.sample_from_probs(flat, seed=seed[None], offset=4).unique().numel() == 1


@pytest.mark.parametrize("name", ["seed", "offset"])
def test_values_are_taken_mod_2_to_the_64(device, flat, name):
    def sample(value):
        return sl.sample_from_probs(flat, **{"seed": 1, "offset": 1, name: value})

    dtypes = [torch.int8, torch.int32, torch.int64]
    same = [torch.tensor(-5, dtype=dtype, device=device) for dtype in dtypes]
    same += [2**64 - 5, 2**70 - 5, torch.tensor(2**64 - 5, dtype=torch.uint64, device=device)]
    for value in same:
        assert torch.equal(sample(value), sample(-5))


def test_the_default_generator_advances_and_can_be_seeded(flat):
    torch.manual_seed(9)
    first, second = sl.sample_from_probs(flat), sl.sample_from_probs(flat)
    assert not torch.equal(first, second)
    torch.manual_seed(9)
    assert torch.equal(sl.sample_from_probs(flat), first)


def test_a_generator_or_a_seed_leaves_the_default_generator_alone(device, flat):
    expected = torch.rand(4, device=device)
    torch.manual_seed(0)
    generator = torch.Generator(device).manual_seed(9)
    first = sl.sample_from_probs(flat, generator=generator)
    assert not torch.equal(sl.sample_from_probs(flat, generator=generator), first)
    assert torch.equal(sl.sample_from_probs(flat, generator=generator.manual_seed(9)), first)
    sl.sample_from_probs(flat, seed=1, offset=1)
    assert torch.equal(torch.rand(4, device=device), expected)
