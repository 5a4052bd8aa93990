"""Saves what the transformers logits warpers keep of some rows that have no ties."""

import itertools

import torch
import transformers
from absl import app, flags

LOGITS = flags.DEFINE_string("logits", None, "A file of real logits.", required=True)
OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)

WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}


def without_ties(logits):
    """Sends each repeat of a value to -inf."""
    values, order = logits.sort(stable=True)
    repeats = values.diff(prepend=values[:, :1] - 1) == 0
    return logits.scatter(1, order, values.masked_fill(repeats, -torch.inf))


def main(_):
    torch.manual_seed(0)
    real = torch.load(LOGITS.value)[:3]
    logits = without_ties(torch.cat([real, 3 * torch.randn_like(real[:1])]))
    cases = []
    for values in itertools.product([0.5, 1.25], [None, 40, 3000], [None, 0.75], [None, 2**-8]):
        filters = {name: v for name, v in zip(WARPERS, values, strict=True) if v is not None}
        warped = logits.double()
        for name, value in filters.items():
            warped = WARPERS[name](value)(None, warped)
        cases.append((filters, warped.isfinite()))
    torch.save((logits, cases), OUTPUT.value)


if __name__ == "__main__":
    app.run(main)
