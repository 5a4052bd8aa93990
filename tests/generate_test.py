"""`generate` does what `model.generate` does, on small models with random weights."""

import copy

import pytest
import torch
import transformers as tf

import sortilege as sl
from sortilege.integrations.transformers import generate
from tests import oracle

VOCABULARY, PAD = 96, 0


def make_llama(device, dtype=torch.float32):
    config = tf.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.3,
        pad_token_id=PAD,
        eos_token_id=None,
    )
    return tf.LlamaForCausalLM(config).to(device, dtype).eval()


@pytest.fixture
def model(device):
    return make_llama(device)


@pytest.fixture
def inputs(device):
    """Three prompts, of which the first is padded."""
    input_ids = torch.randint(1, VOCABULARY, (3, 5), device=device)
    input_ids[0, :2] = PAD
    return {"input_ids": input_ids, "attention_mask": (input_ids != PAD).long()}


class Recorder:
    def __init__(self):
        self.events = []

    def put(self, tokens):
        self.events.append(tokens.tolist())

    def end(self):
        self.events.append("end")


def stop_at_a_multiple_of_7(input_ids, scores):
    return input_ids[:, -1] % 7 == 0


def forbid_even_tokens(input_ids, scores):
    return scores.index_fill(1, torch.arange(0, VOCABULARY, 2, device=scores.device), -torch.inf)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"eos_token_id": list(range(3, 20))},
        {"eos_token_id": list(range(3, 60)), "min_new_tokens": 4},
        {"repetition_penalty": 1.8, "no_repeat_ngram_size": 2},
        {"num_return_sequences": 3},
        {"use_cache": False},
        {"cache_implementation": "static", "disable_compile": True},
        {"logits_processor": [forbid_even_tokens], "temperature": 0.5},
        {"stopping_criteria": [stop_at_a_multiple_of_7], "eos_token_id": 1},
        {"prefix_allowed_tokens_fn": lambda row, _: [row + 1, row + 9]},
        {"renormalize_logits": True, "suppress_tokens": list(range(40))},
        {"synced_gpus": False},
    ],
    ids=lambda settings: ",".join(settings),
)
def test_with_one_token_kept_it_returns_and_streams_what_transformers_does(model, inputs, settings):
    settings = {**inputs, "do_sample": True, "top_k": 1, "max_new_tokens": 12, **settings}
    ours, stock = Recorder(), Recorder()
    assert generate(model, **settings, streamer=ours).equal(
        model.generate(**settings, streamer=stock)
    )
    assert ours.events == stock.events


def test_greedy_decoding_is_left_as_it_is(model, inputs):
    settings = {**inputs, "do_sample": False, "max_new_tokens": 8}
    assert generate(model, **settings).equal(model.generate(**settings))


def test_the_settings_of_a_config_and_of_the_model_count_and_are_not_changed(model, inputs):
    model.generation_config.update(do_sample=True, top_k=3)
    config = tf.GenerationConfig(max_new_tokens=1, output_scores=True, return_dict_in_generate=True)
    before = copy.deepcopy([config, model.generation_config])
    (scores,) = generate(model, inputs["input_ids"][1:], config).scores
    assert scores.isfinite().sum(1).tolist() == [3, 3]
    assert [config, model.generation_config] == before


def test_embeddings_and_an_encoder_decoder_model_work(model, inputs, device):
    settings = {"do_sample": True, "top_k": 1, "max_new_tokens": 6}
    embeddings = {"inputs_embeds": torch.randn(2, 4, 32, device=device)}
    assert generate(model, **embeddings, **settings).equal(model.generate(**embeddings, **settings))
    config = tf.T5Config(
        vocab_size=VOCABULARY, d_model=16, d_ff=16, num_layers=1, decoder_start_token_id=PAD
    )
    t5 = tf.T5ForConditionalGeneration(config).to(device).eval()
    assert generate(t5, **inputs, **settings).equal(t5.generate(**inputs, **settings))


class HalvedTopK(tf.TopKLogitsWarper):
    def __call__(self, input_ids, scores):
        return super().__call__(input_ids, scores) / 2


# Settings, and the filters that our kernel should take over from them.
FILTERS = [
    ({"top_k": 0}, ""),
    (
        {"temperature": 1.7, "top_k": 20, "top_p": 0.8, "min_p": 0.2},
        "temperature top_k top_p min_p",
    ),
    ({"temperature": 2.0, "top_k": 30, "repetition_penalty": 2.0}, "temperature top_k"),
    ({"temperature": 2.0, "top_h": 0.9, "top_k": 0, "top_p": 0.7}, "top_p"),
    ({"top_k": 20, "top_p": 0.9, "typical_p": 0.5}, ""),
    ({"top_k": 10, "renormalize_logits": True}, ""),
    (
        {"top_k": 0, "temperature": 3.0, "logits_processor": [tf.TopPLogitsWarper(0.7)]},
        "temperature",
    ),
    ({"top_k": 0, "logits_processor": [tf.TopKLogitsWarper(5, filter_value=-1.0)]}, ""),
    ({"top_k": 0, "logits_processor": [tf.TopPLogitsWarper(0.01, min_tokens_to_keep=6)]}, ""),
    ({"top_k": 0, "top_p": 0.9, "logits_processor": [HalvedTopK(9)]}, "top_p"),
]


@pytest.mark.parametrize(("settings", "fused"), FILTERS)
def test_draws_follow_the_scores_of_transformers(model, inputs, monkeypatch, settings, fused):
    calls, sample = [], sl.sample
    monkeypatch.setattr(
        sl, "sample", lambda *a, **named: calls.append(named) or sample(*a, **named)
    )
    settings = {
        "input_ids": inputs["input_ids"][1:2],
        "do_sample": True,
        "max_new_tokens": 1,
        "num_return_sequences": 3000,
        "return_dict_in_generate": True,
        "output_scores": True,
        "output_logits": True,
        **settings,
    }
    ours, stock = generate(model, **settings), model.generate(**settings)
    assert [set(call) - {"seed", "offset"} for call in calls] == [set(fused.split())]
    torch.testing.assert_close((ours.scores, ours.logits), (stock.scores, stock.logits))
    oracle.assert_follows(ours.sequences[:, -1], oracle.Filtered(stock.scores[0][0], temperature=1))


def test_a_stopping_criterion_sees_the_real_scores(model, inputs):
    seen = []

    def criterion(input_ids, scores):
        seen.append(scores[-1].clone())
        return input_ids[:, -1] < 0

    settings = {"output_scores": True, "return_dict_in_generate": True, "max_new_tokens": 3}
    output = generate(
        model, **inputs, **settings, do_sample=True, top_k=4, stopping_criteria=[criterion]
    )
    assert torch.stack(seen).equal(torch.stack(output.scores))
    assert (torch.stack(seen).isfinite().sum(-1) == 4).all()


def test_seeds(model, inputs, device):
    def run(rows=slice(None), **settings):
        batch = {name: tensor[rows] for name, tensor in inputs.items()}
        return generate(model, **batch, do_sample=True, max_new_tokens=10, **settings)

    first = run(seed=5)
    assert first.equal(run(seed=5))
    assert not first.equal(run(seed=6))
    seeds = torch.tensor([7, 8, 9], device=device)
    assert run(seed=seeds)[2:].equal(run(slice(2, 3), seed=seeds[2:]))

    torch.manual_seed(1)
    first, second = run(), run()
    torch.manual_seed(1)
    assert first.equal(run())
    assert not first.equal(second)


def test_each_step_has_its_own_random_numbers(model, inputs):
    flat = [lambda _, scores: torch.zeros_like(scores)]
    tokens = generate(
        model, **inputs, do_sample=True, max_new_tokens=20, seed=1, logits_processor=flat
    )
    assert len(tokens[0, 5:].unique()) > 10


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
def test_scores_that_leave_no_token_raise(model, inputs, poison):
    def spoil(input_ids, scores):
        if input_ids.shape[1] == 7:
            scores[1] = poison
        return scores

    with pytest.raises(RuntimeError, match="new token 2 of sequence 1 have a NaN"):
        generate(model, **inputs, do_sample=True, max_new_tokens=6, logits_processor=[spoil])


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 2},
        {"num_beams": 2, "do_sample": True},
        {"prompt_lookup_num_tokens": 2},
        {"assistant_model": "itself"},
        {"penalty_alpha": 0.5, "top_k": 4},
        {"dola_layers": "high"},
        {"token_healing": True},
        {"cache_implementation": "paged"},
        {"custom_generate": print},
    ],
    ids=lambda settings: ",".join(settings),
)
def test_other_loops_are_refused_by_name(settings):
    model = make_llama("cpu")
    settings = {name: model if value == "itself" else value for name, value in settings.items()}
    with pytest.raises(ValueError, match=f"cannot generate with .*{next(iter(settings))}"):
        generate(model, torch.ones(1, 3, dtype=torch.int64), max_new_tokens=2, **settings)


def test_other_models_and_unknown_settings_are_refused():
    class OwnLoop(tf.LlamaForCausalLM):
        def _sample(self, *arguments, **named):
            raise AssertionError

    model, prompt = make_llama("cpu"), torch.ones(1, 3, dtype=torch.int64)
    with pytest.raises(ValueError, match="OwnLoop, which has a sampling loop of its own"):
        generate(OwnLoop(model.config), prompt, max_new_tokens=2)
    with pytest.raises(TypeError, match="model must be able to generate, got LlamaModel"):
        generate(model.model, prompt)
    with pytest.raises(ValueError, match="top_q"):
        generate(model, prompt, top_q=0.5)


def test_synced_gpus_reaches_the_loop(monkeypatch):
    model, seen = make_llama("cpu"), []

    def goes_on(finished, synced_gpus, device):
        seen.append(synced_gpus)
        return not finished

    monkeypatch.setattr(model, "_has_unfinished_sequences", goes_on)
    prompt = torch.ones(1, 3, dtype=torch.int64)
    generate(model, prompt, do_sample=True, max_new_tokens=1, synced_gpus=True)
    assert seen == [True, True]


def test_replaced_layers_give_the_model_s_logits(inputs, device):
    model = make_llama(device, torch.float16)
    expected = model(**inputs).logits
    assert sl.replace_linears(model) == 2 * 7 + 1
    torch.testing.assert_close(model(**inputs).logits[:, 2:], expected[:, 2:], rtol=0.03, atol=0.03)


@pytest.mark.gpu
def test_a_compiled_model_stops_and_streams_as_in_transformers():
    """transformers then replays a graph, and learns of the end one step late."""
    model = make_llama("cuda", torch.float16)
    sl.replace_linears(model)
    prompts = torch.randint(1, VOCABULARY, (2, 5), device="cuda")
    settings = {"cache_implementation": "static", "max_new_tokens": 30}
    settings |= {"eos_token_id": model.generate(prompts, **settings)[:, 12].tolist()}
    settings |= {"return_dict_in_generate": True, "output_scores": True}
    streams = Recorder(), Recorder()
    ours = generate(model, prompts, **settings, do_sample=True, top_k=1, streamer=streams[0])
    stock = model.generate(prompts, **settings, streamer=streams[1])
    assert ours.sequences.equal(stock.sequences)
    assert ours.sequences.shape[1] <= 13
    assert streams[0].events == streams[1].events
    assert torch.stack(ours.scores).amax(-1).equal(torch.stack(stock.scores).amax(-1))
