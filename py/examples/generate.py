"""Prints what a language model writes, with Sortilege's linear layers and sampler.

tools/bazel run //py/examples:generate -- --model=HuggingFaceTB/SmolLM2-135M-Instruct
"""

import os
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from absl import app, flags, logging

import sortilege as sl
from sortilege.integrations.transformers import generate

_MODEL = flags.DEFINE_string("model", None, "A causal model, by name or folder.", required=True)
_PROMPT = flags.DEFINE_string("prompt", "What does it mean to cast lots?", "What it is given.")
_TOKENS = flags.DEFINE_integer("max_new_tokens", 64, "The most that it writes.", lower_bound=1)
_TEMPERATURE = flags.DEFINE_float("temperature", 0.8, "0 is greedy.", lower_bound=0)
_TOP_K = flags.DEFINE_integer("top_k", 50, "0 is off.", lower_bound=0)
_TOP_P = flags.DEFINE_float("top_p", 0.9, "1 is off.", lower_bound=0, upper_bound=1)
_SEED = flags.DEFINE_integer("seed", None, "Makes the text the same at each run.")


def _load(name: str) -> tuple[Any, Any]:
    # Under `bazel run`, a relative path means the folder that the user ran it from.
    folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name)
    source = str(folder) if folder.is_dir() else name
    try:
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(source)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    except (OSError, ValueError) as error:
        sys.exit(f"Could not load {name}: {error}")
    return tokenizer, model.cuda() if torch.cuda.is_available() else model.float()


def main(_: list[str]) -> None:
    if not _PROMPT.value:
        raise app.UsageError("--prompt must not be empty")
    logging.set_verbosity(logging.WARNING)  # Or every HTTP request is logged.
    tokenizer, model = _load(_MODEL.value)
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": _PROMPT.value}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
    else:
        inputs = tokenizer(_PROMPT.value, return_tensors="pt")
    filters: dict[str, Any] = {
        "temperature": _TEMPERATURE.value,
        "top_k": _TOP_K.value,
        "top_p": _TOP_P.value,
    }

    sl.replace_linears(model)
    generate(
        model,
        **inputs.to(model.device),
        **(filters if _TEMPERATURE.value > 0 else {}),
        do_sample=_TEMPERATURE.value > 0,
        max_new_tokens=_TOKENS.value,
        seed=_SEED.value,
        streamer=transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
    )


if __name__ == "__main__":
    app.run(main)
