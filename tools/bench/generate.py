"""Times `generate` with replaced linear layers beside stock transformers, on random weights."""

import copy
import functools
import operator
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
import transformers
from absl import app, flags

import sortilege as sl
from sortilege.integrations.transformers import generate
from tools.bench import report, timing

# Each family's vocabulary and heads, and the sampling that its models come with.
_QWEN3 = {"model_type": "qwen3", "vocab_size": 151_936, "head_dim": 128, "num_key_value_heads": 8}
_LLAMA = {"model_type": "llama", "vocab_size": 128_256, "num_key_value_heads": 8}
_SAMPLING = {
    "qwen3": {"temperature": 0.6, "top_k": 20, "top_p": 0.95},
    "llama": {"temperature": 0.6, "top_k": 50, "top_p": 0.9},
}
_SIZE_NAMES = ["num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"]
_CONFIGURATIONS = {
    "Qwen3-0.6B": (_QWEN3, [28, 1024, 3072, 16]),
    "Qwen3-4B": (_QWEN3, [36, 2560, 9728, 32]),
    "Llama-3.2-1B": (_LLAMA, [16, 2048, 8192, 32]),
    "Llama-3.1-8B": (_LLAMA, [32, 4096, 14_336, 32]),
}

_PROMPT_TOKENS = 128
# With a static cache, transformers compiles the model and replays it as a CUDA graph.
_WAYS: dict[str, dict[str, Any]] = {
    "graph": {"max_new_tokens": 128, "cache_implementation": "static"},
    "eager": {"max_new_tokens": 16},
}
_TARGETS = {"graph": 1.1, "eager": 1.0}
_WARM_UP_CALLS = 2

_MODELS = flags.DEFINE_list("models", list(_CONFIGURATIONS), "Whose shapes to take.")
_BATCHES = flags.DEFINE_list("batches", "1,32", "Batch sizes.")
_METHODS = flags.DEFINE_list("methods", list(_WAYS), "How the model runs.")


def _make_model(name: str) -> Any:
    family, sizes = _CONFIGURATIONS[name]
    settings: dict[str, Any] = family | dict(zip(_SIZE_NAMES, sizes, strict=True))
    config = transformers.AutoConfig.for_model(**settings, eos_token_id=None)
    factory: Any = transformers.AutoModelForCausalLM
    with torch.device("cuda"):
        return factory.from_config(config, dtype=torch.bfloat16).eval()


def _checked_timer(call: Callable[[], Any], shape: tuple[int, int]) -> Callable[[], float]:
    for _ in range(_WARM_UP_CALLS):
        if call().shape != shape:
            raise RuntimeError(f"Expected sequences of shape {shape}")
    return lambda: timing.wall_time(lambda _: call(), 1)


def _measure(case: tuple[str, int]) -> list[report.Record]:
    name, batch = case
    torch.compiler.reset()  # Or a second batch size would get a graph with dynamic shapes.
    stock = _make_model(name)
    ours = copy.deepcopy(stock, {id(weight): weight for weight in stock.parameters()})
    sl.replace_linears(ours)
    prompts = torch.randint(stock.config.vocab_size, (batch, _PROMPT_TOKENS), device="cuda")

    timers = {}
    for method in _METHODS.value:
        settings = {"do_sample": True, **_SAMPLING[stock.config.model_type], **_WAYS[method]}
        shape = batch, _PROMPT_TOKENS + _WAYS[method]["max_new_tokens"]
        for contender, run in [
            ("ours", functools.partial(generate, ours)),
            ("stock", stock.generate),
        ]:
            call = functools.partial(run, prompts, **settings)
            timers[f"{method} {contender}"] = _checked_timer(call, shape)
    times = timing.take_turns(timers)

    records = []
    for method in _METHODS.value:
        our_times, stock_times = times[f"{method} ours"], times[f"{method} stock"]
        tokens = batch * _WAYS[method]["max_new_tokens"]
        rate, stock_rate = (tokens / median(each) * 1e6 for each in [our_times, stock_times])
        # The host's speed swings by more than the difference, so neighbours in time are compared.
        ratio, target = median(map(operator.truediv, stock_times, our_times)), _TARGETS[method]
        record: report.Record = {"method": method, "model": name, "batch": batch}
        record |= {"our tokens/s": rate, "stock tokens/s": stock_rate, "ratio": ratio}
        records.append(record | {"target": target, "met": ratio >= target})
    return records


def main(_: list[str]) -> None:
    report.check_choices(_MODELS, list(_CONFIGURATIONS))
    report.check_choices(_METHODS, list(_WAYS))
    report.require_gpu()
    cases = [(model, int(batch)) for model in _MODELS.value for batch in _BATCHES.value]
    report.print_verdict(report.run(cases, _measure))


if __name__ == "__main__":
    app.run(main)
