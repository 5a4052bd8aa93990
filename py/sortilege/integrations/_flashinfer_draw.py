"""What FlashInfer's sampling functions share: `indices`, seeds, invalid rows and outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import sortilege as sl
from sortilege import _checks, _row_parameters

type Settings = dict[str, Any]
# The filters under which to find the tokens' log-probabilities, and the argument to write to.
type Score = tuple[Settings, str, Tensor | None]

# The rows that `indices` names are copied about this many elements at a time.
_CHUNK_ELEMENTS = 2**26
# Sets the seeds of two places far apart. It is small enough that no product overflows.
_SEED_STEP = 2_654_435_761


@dataclass(slots=True)
class Draw:
    """The arguments of that name in each of FlashInfer's functions."""

    indices: Tensor | None
    generator: torch.Generator | None
    check_nan: bool
    seed: Tensor | int | None
    offset: Tensor | int | None
    batch_invariant: bool
    out: Tensor | None

    def from_probs(
        self, probs: Tensor, filters: Settings, return_valid: bool
    ) -> Tensor | tuple[Tensor, ...]:
        count = self._check("probs", probs)
        tokens = self._tokens(sl.sample_from_probs, probs, count, filters, {}, return_valid)
        return (self._samples(tokens, True), tokens >= 0) if return_valid else self._samples(tokens)

    def from_logits(
        self,
        logits: Tensor,
        filters: Settings,
        temperature: Tensor | float | None,
        scores: Sequence[Score],
    ) -> Tensor | tuple[Tensor, ...]:
        count = self._check("logits", logits)
        for _, name, out in scores:
            if out is not None:
                _checks.check_out(out, (count,), torch.float32, logits.device, name)
        by_output = {"temperature": temperature}
        tokens = self._tokens(sl.sample, logits, count, filters, by_output, bool(scores))
        if not scores:
            return self._samples(tokens)
        results = [self._samples(tokens, True)]
        for kept_by, _, out in scores:
            chunks = self._chunks(logits, kept_by, {"tokens": tokens, **by_output})
            logprobs = _join([sl.logprobs(rows, **settings).logprob for rows, settings in chunks])
            results.append(logprobs if out is None else out.copy_(logprobs))
        return tuple(results)

    def _check(self, name: str, rows: Tensor) -> int:
        """Returns the number of samples."""
        _checks.check_floats(name, rows)
        if rows.dim() != 2:
            raise ValueError(f"{name} must have shape [B, V], got {list(rows.shape)}")
        count = rows.shape[0]
        if (indices := self.indices) is not None:
            _checks.check_tensor("indices", indices, rows.device)
            if indices.dtype not in (torch.int32, torch.int64) or indices.dim() != 1:
                given = f"{indices.dtype} of shape {list(indices.shape)}"
                raise ValueError(f"indices must be int32 or int64 with one axis, got {given}")
            if count == 0 < len(indices):
                raise ValueError(f"{name} must have a row for indices to name, got none")
            count = len(indices)
        if self.out is not None:
            _checks.check_out(self.out, (count,), self._dtype(), rows.device)
        if self.check_nan and rows.isnan().any():
            raise ValueError(f"Input {name} contains NaN.")
        return count

    def _dtype(self) -> torch.dtype:
        return torch.int32 if self.indices is None else self.indices.dtype

    def _tokens(
        self,
        sample: Callable[..., Tensor],
        rows: Tensor,
        count: int,
        filters: Settings,
        by_output: Settings,
        marks_invalid: bool,
    ) -> Tensor:
        """That of an invalid row is FlashInfer's, or -1 if it is to be marked."""
        invalid = -1 if marks_invalid or self.batch_invariant else 0
        by_output = by_output | self._randomness(count)
        if self.indices is None:
            out = None if marks_invalid else self.out
            out = rows.new_empty(count, dtype=self._dtype()) if out is None else out
            return sample(rows, **filters, **by_output, invalid_token=invalid, out=out)
        chunks = self._chunks(rows, filters, by_output)
        tokens = _join(
            [sample(part, **settings, invalid_token=invalid) for part, settings in chunks]
        )
        return tokens.where((self.indices >= 0) & (self.indices < len(rows)), invalid)

    def _samples(self, tokens: Tensor, invalid_is_marked: bool = False) -> Tensor:
        if invalid_is_marked and not self.batch_invariant:
            tokens = tokens.clamp(min=0)
        return tokens.to(self._dtype()) if self.out is None else self.out.copy_(tokens)

    def _randomness(self, count: int) -> Settings:
        seed, offset = _as_word(self.seed), _as_word(self.offset)
        is_by_row = isinstance(seed, Tensor) and seed.dim() > 0
        if self.batch_invariant and count > 1 and not is_by_row:
            raise ValueError("batch_invariant=True needs a tensor with a seed for each row")
        if seed is None and offset is None:
            return {"generator": self.generator}
        if isinstance(seed, Tensor) and seed.shape == (count,) and not self.batch_invariant:
            # FlashInfer's rows draw independently even where their seeds are equal.
            seed = _row_parameters.as_readable("seed", seed, allow_floats=False)
            seed = seed.add(torch.arange(count, device=seed.device), alpha=_SEED_STEP)
        return {"seed": seed, "offset": offset}

    def _chunks(
        self, rows: Tensor, by_row: Settings, by_output: Settings
    ) -> Iterator[tuple[Tensor, Settings]]:
        """The rows to sample, in parts, each with the settings of its own rows."""
        if self.indices is None:
            yield rows, by_row | by_output
            return
        for settings, count in [(by_row, len(rows)), (by_output, len(self.indices))]:
            for name, value in settings.items():
                if _varies(value):
                    _checks.check_like(name, value, (count,), rows.device)
        step = max(1, _CHUNK_ELEMENTS // max(1, rows.shape[1]))
        for start in range(0, max(1, len(self.indices)), step):
            part = slice(start, start + step)
            chosen = self.indices[part].clamp(0, len(rows) - 1)
            settings = _select(by_row, chosen) | _select(by_output, part)
            if start and settings.get("seed") is not None and not _varies(by_output["seed"]):
                # Under a shared seed rows draw by their places, which start again in each part.
                settings["seed"] = settings["seed"] + start * _SEED_STEP
            yield rows.index_select(0, chosen), settings


def _as_word(value: Tensor | int | None) -> Tensor | int | None:
    """FlashInfer shares a seed or an offset of length 1 among the rows, and allows uint64."""
    if not isinstance(value, Tensor):
        return value
    value = value.view(torch.int64) if value.dtype == torch.uint64 else value
    return value[0] if value.shape == (1,) else value


def _varies(value: object) -> bool:
    return isinstance(value, Tensor) and value.numel() != 1


def _select(settings: Settings, rows: Tensor | slice) -> Settings:
    return {name: value[rows] if _varies(value) else value for name, value in settings.items()}


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
