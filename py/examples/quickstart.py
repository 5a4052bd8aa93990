"""Runs each op, checks it against PyTorch, and prints both times."""

import time
from collections.abc import Callable

import torch
from absl import app, flags, logging
from torch import Tensor

import sortilege as sl

_BATCH = flags.DEFINE_integer("batch", 8, "Rows.", lower_bound=1)
_VOCABULARY = flags.DEFINE_integer("vocabulary", 151_936, "Tokens in a row.", lower_bound=1)
_TOP_K = flags.DEFINE_integer("top_k", 50, "How many tokens to keep.", lower_bound=1)

_CALLS = 20


def microseconds(call: Callable[[], Tensor]) -> float:
    call().cpu()  # Warms up. Copying a result to the host waits for the GPU.
    start = time.perf_counter()
    results = [call() for _ in range(_CALLS)]
    results[-1].cpu()
    return (time.perf_counter() - start) / _CALLS * 1e6


def show_sampling(device: str) -> None:
    probs = (3 * torch.randn(_BATCH.value, _VOCABULARY.value, device=device)).softmax(-1)
    k = min(_TOP_K.value, _VOCABULARY.value)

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
    print(f"  Sortilege {microseconds(ours):.0f} us a call, PyTorch {microseconds(pytorch):.0f} us")


def main(_: list[str]) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and torch.cuda.get_device_capability() == (9, 0):
        logging.info("Running the CUDA kernels on %s.", torch.cuda.get_device_name())
    else:
        logging.info("No Hopper GPU: running the portable PyTorch path on %s.", device)
    torch.manual_seed(0)
    show_sampling(device)


if __name__ == "__main__":
    app.run(main)
