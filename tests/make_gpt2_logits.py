"""Saves GPT-2's logits at a few places in a text, as real rows for the tests."""

import torch
from absl import app, flags, logging
from transformers import AutoModelForCausalLM, AutoTokenizer

OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)

MODEL = "openai-community/gpt2"
TEXT = "The lots were drawn at dawn, and the oldest sailor read out the name of the United States"
POSITIONS = [0, 3, 7, 10, -2, -1]


def main(_):
    logging.set_verbosity(logging.WARNING)  # Or every HTTP request is logged.
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(MODEL)(**tokens).logits
    torch.save(logits[0, POSITIONS], OUTPUT.value)


if __name__ == "__main__":
    app.run(main)
