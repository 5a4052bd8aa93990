"""Runs each op, checks it against PyTorch, and prints both times."""

import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from absl import app, flags, logging
from torch import Tensor

import sortilege as sl

_BATCH = flags.DEFINE_integer("batch", 8, "Rows.", lower_bound=1)
_VOCABULARY = flags.DEFINE_integer("vocabulary", 151_936, "Tokens in a row.", lower_bound=1)
_TOP_K = flags.DEFINE_integer("top_k", 50, "How many tokens to keep.", lower_bound=1)

_TEMPERATURE = 0.8
_TOP_P = 0.9
_FEATURES, _DEPTH = 5120, 2048
_CALLS = 20


def microseconds(call: Callable[[], Tensor]) -> float:
    call().cpu()  # Warms up. Copying a result to the host waits for the GPU.
    start = time.perf_counter()
    results = [call() for _ in range(_CALLS)]
    results[-1].cpu()
    return (time.perf_counter() - start) / _CALLS * 1e6


def show_times(ours: Callable[[], Tensor], pytorch: Callable[[], Tensor]) -> None:
    print(f"  Sortilege {microseconds(ours):.0f} us a call, PyTorch {microseconds(pytorch):.0f} us")


def show_sampling(logits: Tensor, k: int) -> None:
    probs = logits.softmax(-1)

    def ours() -> Tensor:
        return sl.sample_from_probs(probs, top_k=k)

    def pytorch() -> Tensor:
        values, indices = probs.topk(k)
        return indices.gather(1, torch.multinomial(values, 1))

    tokens = ours()
    in_top_k = probs.gather(1, tokens[:, None]) >= probs.topk(k).values[:, -1:]
    if not (in_top_k.all() and torch.equal(sl.sample_from_probs(probs, top_k=1), probs.argmax(1))):
        raise SystemExit("sample_from_probs disagrees with torch.topk")
    print(f"sample_from_probs({list(probs.shape)}, top_k={k}) = {tokens.tolist()}")
    print("  agrees with torch.topk and argmax")
    show_times(ours, pytorch)


def show_logits(logits: Tensor, k: int) -> None:
    def ours() -> Tensor:
        return sl.sample(logits, temperature=_TEMPERATURE, top_k=k, top_p=_TOP_P)

    def filter_with_pytorch() -> tuple[Tensor, Tensor]:
        values, indices = logits.topk(k)
        probs = (values / _TEMPERATURE).softmax(-1)
        return probs * (probs.cumsum(-1) - probs < _TOP_P), indices

    def pytorch() -> Tensor:
        probs, indices = filter_with_pytorch()
        return indices.gather(1, torch.multinomial(probs, 1))

    filters: dict[str, Any] = {"temperature": _TEMPERATURE, "top_k": k, "top_p": _TOP_P}
    drawn = sl.sample_with_logprobs(logits, **filters)
    probs, indices = filter_with_pytorch()
    expected = (probs * (indices == drawn.token[:, None])).sum(1) / probs.sum(1)
    if not (
        torch.allclose(drawn.logprob, expected.log(), atol=1e-4)
        and torch.equal(sl.logprobs(logits, drawn.token, **filters).logprob, drawn.logprob)
        and torch.equal(sl.filter_logits(logits, **filters).isfinite().sum(1), (probs > 0).sum(1))
    ):
        raise SystemExit("sample_with_logprobs, logprobs or filter_logits disagrees with PyTorch")
    print(f"sample({list(logits.shape)}, {filters}) = {ours().tolist()}")
    print("  its logprobs and filter_logits agree with PyTorch's softmax and cumsum")
    show_times(ours, pytorch)


def show_linear(x: Tensor, weight: Tensor) -> None:
    gate, up = (exact := x.float() @ weight.float().T).chunk(2, -1)
    for ours, expected in [
        (sl.linear(x, weight), exact),
        (sl.gated_linear(x, weight), F.silu(gate) * up),
    ]:
        if not torch.allclose(ours.float(), expected, rtol=0.01, atol=0.01):
            raise SystemExit("linear or gated_linear disagrees with PyTorch")
    print(f"linear({list(x.shape)}, {list(weight.shape)})")
    print("  it and gated_linear agree with PyTorch's float32 matmul")
    show_times(lambda: sl.linear(x, weight), lambda: F.linear(x, weight))


def show_sort(x: Tensor) -> None:
    if not torch.equal(sl.sort_values(x), x.sort().values):
        raise SystemExit("sort_values disagrees with torch.sort")
    print(f"sort_values({list(x.shape)})")
    print("  agrees with torch.sort")
    show_times(lambda: sl.sort_values(x), lambda: x.sort().values)


def show_indices(x: Tensor, k: int) -> None:
    order = x.argsort(descending=True, stable=True)
    if not torch.equal(sl.sort(x, descending=True).indices, order):
        raise SystemExit("sort disagrees with the stable torch.sort")
    print(f"sort({list(x.shape)})")
    print("  agrees with the stable torch.sort")
    show_times(lambda: sl.sort(x).indices, lambda: x.sort().indices)

    if not torch.equal(sl.topk(x, k).indices, order[:, :k]):
        raise SystemExit("topk disagrees with the stable torch.sort")
    print(f"topk({list(x.shape)}, k={k})")
    print("  agrees with the start of that")
    show_times(lambda: sl.topk(x, k).indices, lambda: x.topk(k).indices)


def main(_: list[str]) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and torch.cuda.get_device_capability() == (9, 0):
        logging.info("Running the CUDA kernels on %s.", torch.cuda.get_device_name())
    else:
        logging.info("No Hopper GPU: running the portable PyTorch path on %s.", device)
    torch.manual_seed(0)
    logits = 3 * torch.randn(_BATCH.value, _VOCABULARY.value, device=device)
    k = min(_TOP_K.value, _VOCABULARY.value)
    show_logits(logits, k)
    show_sampling(logits, k)
    x = torch.randn(_BATCH.value, _DEPTH, device=device)
    weight = torch.randn(_FEATURES, _DEPTH, device=device) / _DEPTH**0.5
    show_linear(x.bfloat16(), weight.bfloat16())
    show_sort(logits.flatten())
    show_indices(logits, k)


if __name__ == "__main__":
    app.run(main)
