"""Saves a real model's logits at evenly spaced places in a text, for the tests and benchmarks."""

import torch
import transformers
from absl import app, flags, logging
from torch import Tensor

_MODEL = flags.DEFINE_string("model", None, "A language model, by name or folder.", required=True)
_ROWS = flags.DEFINE_integer("rows", 32, "How many places.", lower_bound=1)
_OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)

_TEXT = (
    "The lots were drawn at dawn, and the oldest sailor read out the name of the cook. Nobody "
    "spoke for a while. Then the captain, who had been looking at the sea, said that a ship could "
    "do without many things but not without dinner, and that they would draw again on Monday. By "
    "then the wind had come back, and three weeks later they reached the coast of the United States"
)


def _logits(name: str, rows: int) -> Tensor:
    """A causal model predicts the token after each place, and a masked one the token at it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(_TEXT, return_tensors="pt").input_ids
    places = torch.linspace(1, tokens.shape[1] - 2, rows).long()
    if tokenizer.mask_token_id is None:
        causal = transformers.AutoModelForCausalLM.from_pretrained(name)
        return torch.as_tensor(causal(tokens).logits[0, places])
    masked = transformers.AutoModelForMaskedLM.from_pretrained(name)
    texts = tokens.repeat(rows, 1).scatter(1, places[:, None], tokenizer.mask_token_id)
    pairs = zip(texts, places, strict=True)
    return torch.stack([masked(text[None]).logits[0, place].clone() for text, place in pairs])


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)  # Or every HTTP request is logged.
    with torch.no_grad():
        torch.save(_logits(_MODEL.value, _ROWS.value), _OUTPUT.value)


if __name__ == "__main__":
    app.run(main)
