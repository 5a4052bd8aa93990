"""`generate` and `replace_linears` on real models, and the example that uses them."""

import subprocess
import sys
from pathlib import Path

import pytest
import transformers as tf

import sortilege as sl
from sortilege.integrations.transformers import generate
from tests.manual import run_examples

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "Once upon a time, in a small village by the sea,"]


def load(name):
    try:
        model = tf.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    except OSError as error:
        if name == GPT2:
            raise
        pytest.skip(f"some mirrors lack this model: {error}")
    tokenizer = tf.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    return model, tokenizer, tokenizer(PROMPTS, return_tensors="pt", padding=True)


@pytest.mark.parametrize(("name", "linears"), [(GPT2, 1), (SMOL, 211)])
def test_top_k_of_1_gives_the_text_of_greedy_decoding(name, linears):
    model, tokenizer, inputs = load(name)
    expected = model.generate(**inputs, do_sample=False, max_new_tokens=16)
    assert sl.replace_linears(model) == linears
    tokens = generate(model, **inputs, do_sample=True, top_k=1, max_new_tokens=16)
    assert tokenizer.decode(tokens) == tokenizer.decode(expected)


@pytest.mark.parametrize("is_in_the_model_s_config", [False, True])
def test_stop_strings(is_in_the_model_s_config):
    model, tokenizer, inputs = load(GPT2)
    settings = {"tokenizer": tokenizer, "do_sample": True, "top_k": 1, "max_new_tokens": 30}
    if is_in_the_model_s_config:
        model.generation_config.stop_strings = [" of", " was"]
    else:
        settings["stop_strings"] = [" of", " was"]
    tokens = generate(model, **inputs, **settings)
    assert tokens.equal(model.generate(**inputs, **settings))
    assert tokens.shape[1] < inputs.input_ids.shape[1] + 30


def test_the_example_prints_text():
    example = Path(__file__).parent.parent / "py/examples/generate.py"
    flags = [f"--model={GPT2}", "--prompt=One, two, three,", "--top_k=1", "--max_new_tokens=4"]
    assert subprocess.check_output([sys.executable, example, *flags], text=True) == " four, five,\n"


def test_the_manual_s_example_runs():
    scope = run_examples("docs/integrations.md", "cpu", "transformers", {SMOL: GPT2})
    assert scope["tokens"].shape[1] > scope["inputs"].input_ids.shape[1]
