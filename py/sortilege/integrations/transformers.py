"""Text generation by transformers, with Sortilege's sampler.

The decoding loop is transformers' own, so caches, compilation, stopping, padding and streaming are
too. It runs as for greedy decoding, and its last logits processor draws a token and makes that the
only maximum.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    MinPLogitsWarper,
    StoppingCriteriaList,
    StopStringCriteria,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)
from transformers.generation.configuration_utils import GenerationMode

import sortilege as sl

# In the order that `sl.sample` applies them. Each has its setting under our argument's name.
_FUSABLE = {
    "temperature": TemperatureLogitsWarper,
    "top_k": TopKLogitsWarper,
    "top_p": TopPLogitsWarper,
    "min_p": MinPLogitsWarper,
}

_CAUSES_OF_MODES = {
    GenerationMode.ASSISTED_GENERATION: (
        "assistant_model, use_mtp, prompt_lookup_num_tokens or assistant_early_exit"
    ),
    GenerationMode.CONSTRAINED_BEAM_SEARCH: "constraints or force_words_ids",
    GenerationMode.CONTRASTIVE_SEARCH: "penalty_alpha",
    GenerationMode.DOLA_GENERATION: "dola_layers",
}


def generate(
    model: Any,
    inputs: Tensor | None = None,
    generation_config: GenerationConfig | None = None,
    *,
    seed: Tensor | int | None = None,
    **kwargs: Any,
) -> Any:
    """Takes and returns what `model.generate` does, and samples with `sortilege.sample`.

    Top-k keeps exactly k tokens, where transformers keeps all that tie with the last.

    Args:
        model: A model that can generate.
        inputs: As for `model.generate`.
        generation_config: As for `model.generate`.
        seed: An int, or a tensor with one for each returned sequence, whose draws then do not
            depend on its batch. Without it, the draws follow PyTorch's generator.
        **kwargs: As for `model.generate`.

    Raises:
        ValueError: For beams, assisted decoding and other settings that need another loop.
        RuntimeError: If a sequence's scores have a NaN or a +inf, or leave no token.
    """

    def setting(name: str) -> Any:
        if name in kwargs:
            return kwargs[name]
        given = getattr(generation_config, name, None)
        return getattr(model.generation_config, name, None) if given is None else given

    if not hasattr(model, "generate"):
        raise TypeError(f"model must be able to generate, got {type(model).__name__}")
    for name in ["custom_generate", "token_healing"]:
        if setting(name):
            raise _refusal(name)
    if setting("cache_implementation") == "paged":
        raise _refusal('cache_implementation="paged"')

    # transformers keeps the tokenizer, the streamer and `synced_gpus` from a custom loop.
    withheld = model._extract_generation_mode_kwargs(
        None, dict(kwargs), kwargs.get("synced_gpus"), None, kwargs.get("streamer")
    )
    if "tokenizer" in withheld and (strings := setting("stop_strings")):
        criteria = [StopStringCriteria(withheld["tokenizer"], strings)]
        criteria += kwargs.get("stopping_criteria") or []
        kwargs |= {"stop_strings": None, "stopping_criteria": StoppingCriteriaList(criteria)}

    def decode(model: Any, input_ids: Tensor, **prepared: Any) -> Any:
        _check_loop(model, prepared["generation_config"], kwargs.get("assistant_model"))
        prepared |= {name: withheld.get(name) for name in ["streamer", "synced_gpus"]}
        return _decode(model, input_ids, seed, **prepared)

    kwargs["custom_generate"] = decode
    if generation_config is not None:
        kwargs["generation_config"] = generation_config
    return model.generate(**kwargs) if inputs is None else model.generate(inputs, **kwargs)


def _refusal(cause: str) -> ValueError:
    return ValueError(f"Sortilege cannot generate with {cause}; call model.generate for that")


def _check_loop(model: Any, config: Any, assistant: Any) -> None:
    mode = config.get_generation_mode(assistant)
    if mode not in (GenerationMode.SAMPLE, GenerationMode.GREEDY_SEARCH):
        raise _refusal(f"{_CAUSES_OF_MODES.get(mode, 'num_beams > 1')} ({mode.value})")
    if type(model)._sample is not GenerationMixin._sample:
        raise _refusal(f"{type(model).__name__}, which has a sampling loop of its own")


def _decode(
    model: Any,
    input_ids: Tensor,
    seed: Tensor | int | None,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: Any,
    **others: Any,
) -> Any:
    if not generation_config.do_sample:
        return model._sample(
            input_ids, logits_processor, stopping_criteria, generation_config, **others
        )
    unfused, filters = _split_fusable(logits_processor)
    keeps_scores = generation_config.return_dict_in_generate and generation_config.output_scores
    sampler = _Sampler(filters, seed, keeps_scores)
    generation_config.do_sample = False  # It is this call's own copy.
    output = model._sample(
        input_ids,
        LogitsProcessorList([*unfused, sampler]),
        StoppingCriteriaList([sampler.finish_step, *stopping_criteria]),
        generation_config,
        **others,
    )
    sampler.check_draws()
    return output


def _split_fusable(processors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The processors that have to run by themselves, and our filters for the run that ends them."""
    unfused, filters = list(processors), {}
    for name, kind in reversed(_FUSABLE.items()):
        if unfused and type(unfused[-1]) is kind and _only_filters(unfused[-1]):
            filters[name] = getattr(unfused.pop(), name)
    return unfused, filters


def _only_filters(warper: Any) -> bool:
    drops_outright = getattr(warper, "filter_value", -math.inf) == -math.inf
    return drops_outright and getattr(warper, "min_tokens_to_keep", 1) == 1


class _Sampler:
    """A logits processor that returns 1 for the token that it draws, and 0 for all others."""

    def __init__(self, filters: dict[str, Any], seed: Tensor | int | None, keeps_scores: bool):
        self._filters = filters
        self._seed = seed
        self._keeps_scores = keeps_scores
        self._draws: list[Tensor] = []

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not self._draws:
            self._vocabulary = torch.arange(scores.shape[1], device=scores.device)
        offset = None if self._seed is None else len(self._draws)
        tokens = sl.sample(scores, **self._filters, seed=self._seed, offset=offset)
        self._draws.append(tokens)
        if self._keeps_scores:
            temperature = self._filters.get("temperature", 1.0)
            self._scores = sl.filter_logits(scores, **self._filters).div_(temperature)
        return torch.eq(self._vocabulary, tokens[:, None], out=torch.empty_like(scores))

    def finish_step(self, input_ids: Tensor, scores: tuple[Tensor, ...]) -> Tensor:
        """A stopping criterion for rows with no token. It also puts back the scores to be kept."""
        if self._keeps_scores:
            scores[-1].copy_(self._scores)
        return self._draws[-1] < 0

    def check_draws(self) -> None:
        """Waits for the device, which is why no step does this."""
        if failures := (torch.stack(self._draws) < 0).nonzero().tolist():
            step, sequence = failures[0]
            raise RuntimeError(
                f"The scores for new token {step} of sequence {sequence} have a NaN or a +inf, or "
                "are all -inf"
            )
