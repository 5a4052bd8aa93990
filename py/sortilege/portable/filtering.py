"""Temperature, top-k, top-p and min-p in plain PyTorch, in float64."""

import torch
from torch import Tensor

from sortilege._sampling_types import ORDERS, Filters
from sortilege.portable.selection import choose

# Moves the edges of top-p and min-p past rounding errors, so that a token which lies exactly on one
# is treated as in exact arithmetic.
_EDGE_SHIFT = 1 - 2.0**-19


def per_row(value: Tensor | float, rows: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    """As a column."""
    if not isinstance(value, Tensor):
        value = rows.new_full((), value, dtype=dtype)
    return value.detach().to(dtype).expand(len(rows))[:, None]


class FilteredRows:
    """What the filters keep of some rows. Every result for an invalid row is meaningless.

    Attributes:
        valid: A column that tells which rows are.
        columns: For each row, rising indices that include all its kept tokens.
        kept: Which of those are kept.
        masses: Integers in proportion to their probabilities, and 0 for the dropped ones.
    """

    def __init__(self, rows: Tensor, are_logits: bool, filters: Filters) -> None:
        self._rows = rows = rows.detach().contiguous()
        self._are_logits = are_logits
        vocabulary = rows.shape[1]
        # Integer masses add up alike in any order, so no device or batch size changes a sum.
        self._unit = 31 / 32 * 2.0 ** (63 - (vocabulary - 1).bit_length())

        # The host does not read a tensor of k, so only a number lets it drop columns.
        k_is_known = not isinstance(filters.top_k, Tensor)
        is_narrowed = not isinstance(filters.top_k, Tensor) and 0 < filters.top_k < vocabulary
        count = int(filters.top_k) if is_narrowed else vocabulary
        places = torch.arange(count, device=rows.device).expand(len(rows), -1)
        self.columns = choose(rows, count, largest=True) if is_narrowed else places
        values = rows.gather(1, self.columns) if is_narrowed else rows
        self._top = values.amax(1, keepdim=True).double()

        # Numbers are rounded as the kernel rounds them.
        settings = [per_row(value, rows, torch.float64).float().double() for value in filters[:4]]
        temperature, top_k, top_p, min_p = settings
        greedy = (temperature <= 0) | (top_p <= 0) | (min_p > 1)
        self._temperature = temperature.where(~greedy, 1.0)

        self.valid = self._top.isfinite() & ~torch.cat(settings, 1).isnan().any(1, keepdim=True)
        if not are_logits:
            self.valid &= (rows.amin(1, keepdim=True) >= 0) & (self._top > 0)

        weights = self._weigh(values, self._temperature)
        masses = self._masses(weights)
        self.kept = values > (-torch.inf if are_logits else 0)
        self.kept &= weights >= min_p * _EDGE_SHIFT
        if not k_is_known or isinstance(filters.top_p, Tensor) or filters.top_p < 1:
            self.kept &= self._within_k_and_p(values, masses, top_k, top_p, ORDERS[filters.order])
        first = places == values.argmax(1, keepdim=True)
        self.kept = first | (self.kept & ~greedy)
        self.masses = masses * self.kept

    def logprobs(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Of a column of tokens: under the filtered distribution, and under the plain softmax."""
        inside = tokens.clamp(0, self._rows.shape[1] - 1)
        difference = self._rows.gather(1, inside) - self._top
        is_kept = (self.kept & (self.columns == inside)).any(1, keepdim=True)
        logprobs = difference / self._temperature - self._log_sum(self.masses)
        raw_logprobs = difference - self._log_sum(self._masses(self._weigh(self._rows, 1.0)))
        valid = self.valid & (inside == tokens)
        return (
            logprobs.where(is_kept, -torch.inf).where(valid, torch.nan)[:, 0],
            raw_logprobs.where(valid, torch.nan)[:, 0],
        )

    def logits(self) -> Tensor:
        kept = torch.zeros_like(self._rows, dtype=torch.bool).scatter_(1, self.columns, self.kept)
        return self._rows.where(kept, -torch.inf).where(self.valid, torch.nan)

    def _weigh(self, values: Tensor, temperature: Tensor | float) -> Tensor:
        """Probabilities relative to the largest."""
        if not self._are_logits:
            return values / self._top
        # An infinite temperature makes NaN of -inf.
        return (values - self._top).div_(temperature).exp_().nan_to_num_(0.0)

    def _masses(self, weights: Tensor) -> Tensor:
        return (weights * self._unit).round_().long()

    def _log_sum(self, masses: Tensor) -> Tensor:
        return (masses.sum(1, keepdim=True).double() / self._unit).log()

    def _within_k_and_p(
        self, values: Tensor, masses: Tensor, top_k: Tensor, top_p: Tensor, order: str
    ) -> Tensor:
        """`self.kept` holds what min-p keeps."""
        ranking = values.argsort(dim=1, descending=True, stable=True)
        within_k = (torch.arange(values.shape[1], device=values.device) < top_k) | (top_k <= 0)
        ranked = masses.gather(1, ranking)
        measured = ranked * within_k
        if order == "joint":
            measured = self._masses(self._weigh(self._rows, self._temperature))
        elif order == "min_p_first":
            measured *= self.kept.gather(1, ranking)
        goal = top_p * _EDGE_SHIFT * measured.sum(1, keepdim=True)
        within_p = (ranked.cumsum(1) - ranked < goal) | (top_p >= 1)
        return torch.empty_like(self.kept).scatter_(1, ranking, within_k & within_p)
