"""What the sampler should do, in float64 NumPy. It shares no code with the package."""

import itertools
import math

import numpy as np
from scipy import special, stats

TOP_P_TOLERANCE, MIN_P_TOLERANCE = 2e-5, 1e-5

# A token exactly on an edge is dropped by top-p and kept by min-p, though floats blur "exactly".
EDGE_SHIFT = 1 - 2**-19


class Filtered:
    """A row of logits under some filters. With no temperature, it is a row of probabilities."""

    def __init__(self, row, temperature=None, top_k=None, top_p=None, min_p=None, order=None):
        self.values = values = row.detach().double().cpu().numpy()
        self.width = 16 // row.itemsize
        self.k = top_k if top_k is not None and 0 < top_k < len(values) else len(values)
        self.top_p = 1.0 if top_p is None else float(np.float32(top_p))
        self.min_p = 0.0 if min_p is None else float(np.float32(min_p))
        self.order = order or "sequential"
        if (temperature is not None and temperature <= 0) or self.top_p <= 0 or self.min_p > 1:
            self.k, self.top_p, self.min_p = 1, 1.0, 0.0
            temperature = None if temperature is None else 1.0

        if temperature is None:
            self.possible, self.weights = values > 0, values / values.max()
        else:
            self.possible = values > -np.inf
            differences = np.where(self.possible, values - values.max(), 0)
            self.exponents = differences / float(np.float32(temperature))
            self.weights = np.exp(self.exponents) * self.possible
        self.ranking = np.argsort(-values, kind="stable")
        self.ranks = np.argsort(self.ranking)
        self.within_k = self.possible & (self.ranks < self.k)
        self.kept = self._kept(self.top_p * EDGE_SHIFT, self.min_p * EDGE_SHIFT)

    def within_min_p(self, min_p=None):
        return self.possible & (self.weights >= (min_p or self.min_p * EDGE_SHIFT))

    def measured(self, min_p=None):
        """The tokens whose mass top-p measures."""
        if self.order == "joint":
            return self.possible
        return self.within_k & (self.within_min_p(min_p) | (self.order == "sequential"))

    def _kept(self, top_p, min_p):
        ranked = self.weights[self.ranking]
        ahead = (np.cumsum(ranked) - ranked)[self.ranks] / self.weights[self.measured(min_p)].sum()
        within_p = (ahead < top_p) | (self.top_p >= 1)
        return (self.within_k & self.within_min_p(min_p) & within_p) | (self.ranks == 0)

    def assert_keeps(self, kept):
        """The set is a prefix of the ranking, and right to within the promised tolerances."""
        min_ps = [min(1, self.min_p * (1 + sign * MIN_P_TOLERANCE)) for sign in (1, -1)]
        fewest = self._kept(self.top_p - TOP_P_TOLERANCE, min_ps[0]).sum()
        most = self._kept(self.top_p + TOP_P_TOLERANCE, min_ps[1]).sum()
        assert fewest <= kept.sum() <= most
        assert np.array_equal(kept, self.ranks < kept.sum())

    def logprobs(self, kept):
        """Of every token, given the kept set; and under the plain softmax."""
        logprobs = np.where(kept, self.exponents - np.log(self.weights[kept].sum()), -np.inf)
        return logprobs, special.log_softmax(self.values)


def assert_follows(tokens, filtered):
    """The draws are all kept, miss no likely token, and pass chi-square tests."""
    weights = filtered.weights * filtered.kept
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


def race_uniforms(seed, offset, stream, tickets):
    """The kernel's two uniforms for each ticket."""
    counter = (offset % 2**32, offset >> 32, stream, tickets)
    words = philox((seed % 2**32, seed >> 32), counter)
    return [(high + (low | 1) / 2**32) / 2**32 for high, low in (words[:2], words[2:])]


def race_token(filtered, seed, offset, stream):
    """The very token that the kernel draws, short of a photo finish."""

    def winners(tokens, tickets, second=False):
        """Tokens with one ticket enter the race together."""
        entrants, places = np.unique(tickets, return_inverse=True)
        times = -np.log1p(-race_uniforms(seed, offset, stream, entrants)[second])
        return tokens[places == np.argmax(np.bincount(places, filtered.weights[tokens]) / times)]

    def draw(pool, number):
        piece_size = 128 * filtered.width
        tile_pieces = math.ceil(math.ceil(len(pool) / piece_size) / 320)
        ticket = 1 << 31 | number << 13
        tokens = np.flatnonzero(pool)
        tokens = winners(tokens, ticket | tokens // (piece_size * tile_pieces) % 32)
        tokens = winners(tokens, ticket | tokens // (piece_size * tile_pieces) // 32, second=True)
        tokens = winners(tokens, ticket | 1 << 5 | tokens // filtered.width % 32, second=True)
        members = tokens // (32 * filtered.width) % 4 * filtered.width + tokens % filtered.width
        return winners(tokens, ticket | (1 + tokens // piece_size % tile_pieces) << 5 | members)[0]

    has_k, has_top_p = filtered.k < len(filtered.values), filtered.top_p < 1
    min_p_keeps_few = not (has_k or has_top_p) and filtered.weights.sum() <= 8192 * filtered.min_p
    if filtered.k == 1 or (has_k and filtered.k <= 1024) or min_p_keeps_few:
        tokens = np.flatnonzero(filtered.kept)
        return winners(tokens, 1 << 24 | tokens)[0]

    pool = filtered.within_min_p()
    if has_top_p:
        pool = filtered.within_k & (pool | (filtered.order == "sequential"))
    for first in itertools.count(0, 4):
        tokens = [draw(pool, first + i) for i in range(4)]
        for token in tokens:
            if filtered.kept[token]:
                return token
        pool = pool & filtered.within_min_p() & (filtered.ranks < filtered.ranks[tokens].min())
