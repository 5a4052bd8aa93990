"""Sampling from logits by us and by each peer, called in its fastest way."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

import sortilege as sl
from tools.bench import report
from tools.bench.timing import Call

TASKS = ["sample", "sample_with_logprobs", "logprobs", "filter_logits"]

type Draw = Callable[[Tensor, int], object]  # A peer's sampler, given rows and a random offset.


class Kind(NamedTuple):
    """What a row asks for. A temperature of None stands for the benchmark's own."""

    temperature: float | None = None
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


# Compiled for each shape, as a server would, since a dynamic V makes slower kernels.
@torch.compile(dynamic=False, fullgraph=True)
def _softmax(logits: Tensor, temperature: Tensor) -> Tensor:
    return (logits.float() / temperature[:, None]).softmax(-1)


@torch.compile(dynamic=False, fullgraph=True)
def _scaled(logits: Tensor, temperature: Tensor) -> Tensor:
    return logits.float() / temperature[:, None]


@torch.compile(dynamic=False, fullgraph=True)
def _softmax_with_min_p(logits: Tensor, temperature: Tensor, min_p: Tensor) -> Tensor:
    scaled = logits.float() / temperature[:, None]
    floor = scaled.amax(-1, keepdim=True) + min_p[:, None].log()
    return scaled.masked_fill(scaled < floor, -torch.inf).softmax(-1)


@torch.compile(dynamic=False, fullgraph=True)
def _raw_logprobs(logits: Tensor, tokens: Tensor) -> Tensor:
    return logits.float().log_softmax(-1).gather(1, tokens[:, None])[:, 0]


def _draw(function: Callable[..., object], *filters: Tensor, **options: str) -> Draw:
    return lambda rows, offset: function(rows, *filters, **options, seed=1, offset=offset)


class Contenders:
    """The rows take the kinds in turn. Each call has its own input and offsets."""

    def __init__(self, inputs: Sequence[Tensor], kinds: Sequence[Kind], order: str) -> None:
        rows = len(inputs[0])
        self._inputs, self._kinds, self._order = inputs, kinds, order
        columns = zip(*[kinds[row % len(kinds)] for row in range(rows)], strict=True)
        temperature, top_k, top_p, min_p = (torch.tensor(c, device="cuda") for c in columns)
        self._temperature, self._top_k, self._top_p = temperature, top_k.int(), top_p
        self._min_p = min_p
        self._seeds = torch.randint(2**62, (rows,), device="cuda")
        self._offsets = torch.arange(len(inputs), device="cuda")[:, None].repeat(1, rows).unbind()
        self._requests = torch.arange(rows, dtype=torch.int32, device="cuda")
        self._filters: dict[str, Any] = {
            "temperature": temperature,
            "top_k": self._top_k,
            "top_p": top_p,
            "min_p": min_p,
            "order": order,
        }

    def ours(self) -> dict[str, Call]:
        """Checks that the tasks agree with each other."""
        inputs, filters = self._inputs, self._filters

        def draw(function: Callable[..., Any], call: int) -> Any:
            return function(inputs[call], **filters, seed=self._seeds, offset=self._offsets[call])

        tokens, drawn = draw(sl.sample, 0), draw(sl.sample_with_logprobs, 0)
        kept = sl.filter_logits(inputs[0], **filters).gather(1, tokens[:, None])
        logprob = sl.logprobs(inputs[0], tokens, **filters).logprob
        same = torch.equal(tokens, drawn.token) and torch.equal(logprob, drawn.logprob)
        if not (same and kept.isfinite().all()):
            raise RuntimeError("sample, logprobs and filter_logits disagree")
        return {
            "sample": functools.partial(draw, sl.sample),
            "sample_with_logprobs": functools.partial(draw, sl.sample_with_logprobs),
            "logprobs": lambda call: sl.logprobs(inputs[call], tokens, **filters),
            "filter_logits": lambda call: sl.filter_logits(inputs[call], **filters),
        }

    def peers(self, names: Sequence[str]) -> dict[str, Call]:
        """Those that can do what the batch asks for, each checked."""
        calls: dict[str, Call] = {}
        if len(self._kinds) == 1 and self._kinds[0].temperature == 0:
            calls = {"pytorch": lambda call: self._inputs[call].argmax(1)}
        else:
            if "flashinfer" in names:
                calls |= self._flashinfer(self._kinds[0])
            if "vllm" in names and len(self._kinds) == 1:
                calls |= self._vllm(self._kinds[0])
        for name, call in calls.items():
            self._check(name, call(0))
        return calls

    def scoring_peers(self) -> dict[str, Call]:
        """No peer scores under filters, so this one gives only the raw log-probability."""
        tokens = self._inputs[0].argmax(1)
        expected = sl.logprobs(self._inputs[0], tokens).raw_logprob
        torch.testing.assert_close(
            _raw_logprobs(self._inputs[0], tokens), expected, atol=1e-3, rtol=0
        )
        return {"log_softmax": lambda call: _raw_logprobs(self._inputs[call], tokens)}

    def filtering_peers(self, names: Sequence[str]) -> dict[str, Call]:
        """They have top-k and top-p, in that order."""
        kind, inputs = self._kinds[0], self._inputs
        top_k = self._top_k if kind.top_k else None
        top_p = self._top_p if kind.top_p < 1 else None
        if len(self._kinds) > 1 or self._order != "sequential" or (top_k is None and top_p is None):
            return {}
        masks: dict[str, Callable[[int], Tensor]] = {}
        if "flashinfer" in names and (sampling := report.import_peer("flashinfer.sampling")):

            def flashinfer(call: int) -> Any:
                """For top-p it has only a filter of probabilities."""
                rows = inputs[call]
                rows = rows if top_k is None else sampling.top_k_mask_logits(rows, top_k)
                if top_p is None:
                    return rows
                return sampling.top_p_renorm_probs(_softmax(rows, self._temperature), top_p)

            masks["flashinfer mask"] = flashinfer
        if "vllm" in names and (vllm := report.import_peer("vllm.v1.sample.ops.topk_topp_triton")):
            masks["vllm mask"] = lambda call: vllm.apply_top_k_top_p_triton(
                _scaled(inputs[call], self._temperature), top_k, top_p
            )
        for name, mask in masks.items():
            kept = mask(0)
            gives_probs = name == "flashinfer mask" and top_p is not None
            is_kept = kept > 0 if gives_probs else kept.isfinite()
            self._check(name, inputs[0].where(is_kept, torch.inf).argmin(1))
        return dict(masks)

    def _check(self, name: str, tokens: object) -> None:
        """Peers break ties in their own ways, so this asks only for a value near the kept ones."""
        assert isinstance(tokens, Tensor)
        loose = {**self._filters, "top_p": self._top_p + 0.05, "min_p": self._min_p * 0.99}
        filtered = sl.filter_logits(self._inputs[0], **loose)
        least = filtered.nan_to_num(neginf=torch.inf).amin(1, keepdim=True)
        if not (self._inputs[0].gather(1, tokens.long()[:, None]) >= least).all():
            raise RuntimeError(f"{name} keeps a token that the filters drop")

    def _flashinfer(self, kind: Kind) -> dict[str, Call]:
        sampling = report.import_peer("flashinfer.sampling")
        cake = report.import_peer("flashinfer.cake_sampling")
        if not (sampling and cake):
            return {}
        if len(self._kinds) > 1:
            # Its rows cannot be greedy, nor turn top-k off, in any other way.
            top_k = self._top_k.where(self._top_k > 0, self._inputs[0].shape[1])
            top_k = top_k.where(self._temperature > 0, 1)
            both = sampling.top_k_top_p_sampling_from_probs
            return self._after_min_p(_draw(both, top_k, self._top_p))
        if self._order == "min_p_first":
            return self._after_min_p(self._flashinfer_from_probs(sampling, cake, kind))

        def after(prepare: Callable[..., Tensor], draw: Draw) -> Call:
            return lambda call: draw(prepare(self._inputs[call], self._temperature), 64 * call)

        # The compiled softmax is meant for graphs; FlashInfer's own costs the host less.
        from_probs = self._flashinfer_from_probs(sampling, cake, kind)
        calls = {
            "flashinfer": after(_softmax, from_probs),
            "flashinfer, own softmax": after(sampling.softmax, from_probs),
        }
        if kind.top_k and self._order == "sequential":
            from_logits = _draw(sampling.top_k_top_p_sampling_from_logits, self._top_k, self._top_p)
            calls["flashinfer from logits"] = after(_scaled, from_logits)
        return calls

    def _after_min_p(self, draw: Draw) -> dict[str, Call]:
        """FlashInfer has no min-p beside another filter, so the softmax applies it."""
        filters = self._temperature.where(self._temperature > 0, 1), self._min_p
        return {
            "flashinfer": lambda call: draw(
                _softmax_with_min_p(self._inputs[call], *filters), 64 * call
            )
        }

    def _flashinfer_from_probs(self, sampling: ModuleType, cake: ModuleType, kind: Kind) -> Draw:
        top_k, top_p = self._top_k, self._top_p
        if self._order == "joint":
            both = sampling.top_k_top_p_sampling_from_probs
            return _draw(both, top_k, top_p, filter_apply_order="joint")
        if kind.top_k:
            return lambda probs, offset: cake.top_k_top_p_sampling_from_probs(
                probs, top_k, top_p, top_k_max=kind.top_k, philox_seed=1, philox_offset=offset
            )
        if kind.top_p < 1:
            return _draw(sampling.top_p_sampling_from_probs, top_p)
        if kind.min_p > 0:
            return _draw(sampling.min_p_sampling_from_probs, self._min_p)
        return _draw(sampling.sampling_from_probs)

    def _vllm(self, kind: Kind) -> dict[str, Call]:
        """Only with no filter. The top-k benchmark has its filter, far behind FlashInfer's."""
        gumbel = report.import_peer("vllm.v1.worker.gpu.sample.gumbel")
        if not gumbel or kind != Kind(kind.temperature):
            return {}
        common = (self._requests, self._temperature, self._seeds)
        return {
            "vllm": lambda call: gumbel.gumbel_sample(
                self._inputs[call], *common, self._offsets[call], True, False
            )
        }
