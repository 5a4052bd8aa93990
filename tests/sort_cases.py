"""Inputs for the sorting tests, and their oracle."""

import functools

import pytest
import torch

from tools.bench.values import make_values

KERNEL_DTYPES = [torch.float32, torch.int32, torch.float16, torch.bfloat16]
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_MOST_FOR_THE_CPU = 200_000

each_width = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])


def bits(x):
    return x.view(_INTEGERS[x.itemsize])


def random_bits(length, dtype, device):
    """These include NaNs of both signs."""
    return make_values("integers", 2 * length, device).view(dtype)[:length]


def assert_sorted(result, x, dim=-1, descending=False):
    """The result has the input's bits, in the order of the CPU's stable sort."""
    assert (result.shape, result.dtype, result.device) == (x.shape, x.dtype, x.device)
    assert torch.equal(bits(result).sort(dim).values, bits(x).sort(dim).values)
    if x.numel() <= _MOST_FOR_THE_CPU:
        expected = x.cpu().sort(dim=dim, descending=descending, stable=True).values
        torch.testing.assert_close(result.cpu(), expected, rtol=0, atol=0, equal_nan=True)
        return
    # Only that order passes this too, and it takes far less time.
    rising = (result.flip(dim) if descending else result).movedim(dim, -1)
    assert ((rising[..., :-1] <= rising[..., 1:]) | rising[..., 1:].isnan()).all()


def stable_order(x, dim=-1, descending=False):
    """The CPU's. For a large tensor the GPU stands in, once the NaNs are all alike."""
    if x.numel() <= _MOST_FOR_THE_CPU:
        return x.cpu().argsort(dim=dim, descending=descending, stable=True).to(x.device)
    alike = torch.where(x.isnan(), torch.nan, x) if x.is_floating_point() else x
    return alike.argsort(dim=dim, descending=descending, stable=True)


def specials(rows, length, dtype):
    return make_values("specials", rows * length, "cuda").to(dtype).view(rows, length)


def assert_first(result, x, k, dim=-1, descending=False, is_sorted=True):
    """The result is the first k of the stable sort, bit for bit. Its values may be None."""
    values, indices = result
    expected = stable_order(x, dim, descending)
    expected = expected.narrow(dim, 0, k) if x.dim() else expected
    assert indices.dtype == torch.int64
    if is_sorted:
        assert torch.equal(indices, expected)
    else:
        assert torch.equal(indices.sort(dim).values, expected.sort(dim).values)
    if values is not None:
        assert values.dtype == x.dtype
        assert torch.equal(bits(values), bits(x).gather(dim, indices))


class Guarded:
    """Tensors between guards, which a kernel has to leave alone."""

    _WORD = 0x5A5A
    _LENGTH = 1024

    def __init__(self):
        self._guards = []

    def output(self, count, dtype):
        """It is not aligned."""
        buffer = torch.empty(count + 2 * self._LENGTH + 1, dtype=dtype, device="cuda")
        bits(buffer).fill_(self._WORD)
        before, out, after = buffer.split([self._LENGTH + 1, count, self._LENGTH])
        self._guards += [before, after]
        return out

    def scratch(self, nbytes):
        """It is full of rubbish."""
        buffer = random_bits(nbytes // 4 + self._LENGTH, torch.int32, "cuda")
        self._guards.append(buffer[nbytes // 4 :].fill_(self._WORD))
        return buffer[: nbytes // 4]

    def are_intact(self):
        return all((bits(guard) == self._WORD).all() for guard in self._guards)


def switches(kind_of, low, high):
    """The last number of each kind but the last."""
    kind_of = functools.cache(kind_of)

    def between(low, high):
        if kind_of(low) == kind_of(high):
            return []
        middle = (low + high) // 2
        return [low] if middle == low else between(low, middle) + between(middle, high)

    return between(low, high)
