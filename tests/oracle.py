"""What the sampler should do, in float64 NumPy. It shares no code with the package."""

import numpy as np
from scipy import stats

TOKEN_HEAT, GROUP_HEAT = 1, 2


def kept_weights(row, k):
    """The row in float64, with zeros for the tokens that top-k drops."""
    weights = row.double().cpu().numpy().copy()
    if k is not None and 0 < k < len(weights):
        weights[np.argsort(-weights, kind="stable")[k:]] = 0
    return weights


def assert_follows(tokens, row, k):
    """The draws are all kept, miss no likely token, and pass chi-square tests."""
    weights = kept_weights(row, k)
    counts = np.bincount(tokens.cpu().numpy(), minlength=len(weights))
    expected = weights / weights.sum() * counts.sum()
    assert len(counts) == len(weights)
    assert not counts[weights == 0].any(), f"drew {np.flatnonzero((weights == 0) & (counts > 0))}"
    assert counts[expected > 25].all(), f"missed {np.flatnonzero((expected > 25) & (counts == 0))}"

    # Pooling by rank shows a bias against small weights, and by index one against positions.
    support = np.flatnonzero(weights)
    for order in (support, support[np.argsort(weights[support], kind="stable")]):
        for pool_size in (20, max(20, counts.sum() / 16)):
            starts = _pool_starts(expected[order], pool_size)
            if len(starts) > 1:
                pooled = [np.add.reduceat(values[order], starts) for values in (counts, expected)]
                assert stats.chisquare(*pooled).pvalue > 1e-6


def _pool_starts(expected, pool_size):
    """Splits tokens into runs that each expect at least `pool_size` draws."""
    running = np.cumsum(expected)
    starts, before = [0], 0.0
    while (end := np.searchsorted(running, before + pool_size)) < len(running):
        before = running[end]
        starts.append(end + 1)
    return starts[:-1] or [0]


def philox(key, counter):
    """Philox4x32-10 of two key words and four counter words, which may be arrays."""
    mask = np.uint64(0xFFFFFFFF)
    a, b, c, d = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    for i in range(10):
        key_0, key_1 = (key[0] + i * 0x9E3779B9) % 2**32, (key[1] + i * 0xBB67AE85) % 2**32
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (q >> 32) ^ b ^ key_0, q & mask, (p >> 32) ^ d ^ key_1, p & mask
    return a, b, c, d


def race_uniforms(seed, offset, stream, heat, numbers):
    """The kernel's uniform for each token or group."""
    counter = (offset % 2**32, offset >> 32, stream, heat << 24 | numbers)
    high, low, _, _ = philox((seed % 2**32, seed >> 32), counter)
    return (high + (low | 1) / 2**32) / 2**32


def race_token(row, k, seed, offset, stream):
    """The very token that the kernel draws, short of a photo finish."""

    def winner(heat, numbers, weights):
        times = -np.log1p(-race_uniforms(seed, offset, stream, heat, numbers))
        return numbers[np.argmax(weights / times)]

    weights = kept_weights(row, k)
    tokens = np.flatnonzero(weights)
    if not 0 < k <= min(1024, len(weights) - 1):
        vectors = tokens // (16 // row.itemsize)
        groups = vectors // 128 * 32 + vectors % 32
        masses = np.bincount(groups, weights[tokens])
        tokens = tokens[groups == winner(GROUP_HEAT, np.arange(len(masses)), masses)]
    return int(winner(TOKEN_HEAT, tokens, weights[tokens]))
