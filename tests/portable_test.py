"""The parts of the portable path that a draw cannot show."""

import pytest
import torch

from sortilege._sampling_types import Filters
from sortilege.portable import filtering, philox, sampling
from tests import oracle

# Known answers published with Random123: counter, key, result.
PHILOX_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@pytest.mark.parametrize(("counter", "key", "expected"), PHILOX_ANSWERS)
def test_philox(counter, key, expected):
    pairs = torch.tensor(key + counter, dtype=torch.uint32).view(torch.int64)
    assert [int(word) for word in philox.philox(*pairs)] == expected
    assert [int(word) for word in oracle.philox(key, counter)] == expected


@pytest.mark.parametrize(("uniform", "token"), [(0.0, 2), (1 - 2.0**-53, 4)])
def test_extreme_uniforms_never_draw_a_zero(uniform, token):
    masses = torch.tensor([[0, 0, 3, 0, 10, 0, 0]]) << 58
    assert (
        sampling.invert_distribution(masses, torch.tensor([[uniform]], dtype=torch.double)) == token
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("k", [1, 7, 100, 299])
def test_narrowing_gives_ties_to_the_lower_index(dtype, k):
    levels = torch.tensor([0.0, -0.0, 1, -1, 2, -torch.inf], dtype=dtype)
    generator = torch.Generator().manual_seed(0)
    picks = [torch.randint(count, (300,), generator=generator) for count in range(1, 7)]
    rows = levels[torch.stack(picks)]
    expected = rows.argsort(dim=1, descending=True, stable=True)[:, :k].sort().values
    assert torch.equal(filtering.FilteredRows(rows, True, Filters(top_k=k)).columns, expected)


def test_a_long_tail_of_tiny_weights_has_its_share():
    weights = torch.full((1, 2**22 + 1), 2.0**-33, dtype=torch.float64)
    weights[0, 0] = 1
    masses = filtering.FilteredRows(weights, False, Filters()).masses
    middle_of_tail = weights.new_tensor([[(1 + 2.0**-12 + 2.0**-34) / (1 + 2.0**-11)]])
    assert sampling.invert_distribution(masses, middle_of_tail) == 2**21 + 1


@pytest.mark.parametrize("bad", [torch.nan, -torch.nan, torch.inf])
@pytest.mark.parametrize("length", [300, 70_001])
def test_narrowing_keeps_what_makes_a_row_invalid(length, bad):
    rows = torch.randn(4, length)
    rows[[0, 1, 2], [0, length // 2, length - 1]] = bad
    valid = filtering.FilteredRows(rows, True, Filters(top_k=5)).valid
    assert valid[:, 0].tolist() == [False, False, False, True]
