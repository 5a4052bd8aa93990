"""Top-k sampling from probabilities by us and by each peer, called in its fastest way."""

import functools
from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor

import sortilege as sl
from tools.bench import report
from tools.bench.timing import Call

OURS = "sortilege"
PEERS = ["flashinfer", "vllm", "pytorch"]
FLASHINFER = ("flashinfer cake", "flashinfer")


class Contenders:
    """Each method samples from input number `call`, with seeds by row and offsets by call."""

    def __init__(self, inputs: Sequence[Tensor], k: int) -> None:
        rows, self._vocabulary = inputs[0].shape
        self._inputs = inputs
        self._k = k if 0 < k < self._vocabulary else self._vocabulary
        self._top_k = torch.full((rows,), self._k, dtype=torch.int32, device="cuda")
        self._seeds = torch.randint(2**62, (rows,), device="cuda")
        self._offsets = torch.arange(len(inputs), device="cuda")[:, None].repeat(1, rows).unbind()
        self._requests = torch.arange(rows, dtype=torch.int32, device="cuda")
        self._temperatures = torch.ones(rows, device="cuda")

    def available(self, peers: Sequence[str]) -> dict[str, Call]:
        calls: dict[str, Call] = {OURS: self._sortilege, "no seed": self._sortilege_unseeded}
        if "flashinfer" in peers:
            if cake := report.import_peer("flashinfer.cake_sampling"):
                calls[FLASHINFER[0]] = functools.partial(self._cake, cake)
            if sampling := report.import_peer("flashinfer.sampling"):
                calls[FLASHINFER[1]] = functools.partial(self._flashinfer, sampling)
        if "vllm" in peers:
            filters = report.import_peer("vllm.v1.sample.ops.topk_topp_triton")
            gumbel = report.import_peer("vllm.v1.worker.gpu.sample.gumbel")
            if filters and gumbel:
                calls["vllm"] = functools.partial(self._vllm, filters, gumbel)
        if "pytorch" in peers:
            calls["pytorch"] = self._pytorch
        return calls

    def check(self, name: str, call: Call) -> None:
        """Peers break ties in their own ways, so this asks only for a value in the top k."""
        tokens = call(0)
        assert isinstance(tokens, Tensor)
        probs = self._inputs[0]
        drawn = probs.gather(1, tokens.long()[:, None])
        # vLLM filters logarithms, which round close probabilities together.
        slack = 1 + 1e-5 if name == "vllm" else 1
        if not ((drawn > 0).all() and ((probs > drawn * slack).sum(1) < self._k).all()):
            raise RuntimeError(f"{name} drew a token outside the top {self._k}")

    def _sortilege(self, call: int) -> object:
        return sl.sample_from_probs(
            self._inputs[call], top_k=self._top_k, seed=self._seeds, offset=self._offsets[call]
        )

    def _sortilege_unseeded(self, call: int) -> object:
        return sl.sample_from_probs(self._inputs[call], top_k=self._top_k)

    def _cake(self, module: ModuleType, call: int) -> object:
        return module.top_k_top_p_sampling_from_probs(
            self._inputs[call],
            self._top_k,
            1.0,
            top_k_max=self._k,
            philox_seed=1,
            philox_offset=64 * call,
        )

    def _flashinfer(self, module: ModuleType, call: int) -> object:
        return module.top_k_sampling_from_probs(
            self._inputs[call], self._top_k, seed=1, offset=64 * call
        )

    def _vllm(self, filters: ModuleType, gumbel: ModuleType, call: int) -> object:
        # It takes only logits, and masks them in place.
        logits = filters.apply_top_k_top_p_triton(self._inputs[call].log(), self._top_k, None)
        return gumbel.gumbel_sample(
            logits,
            self._requests,
            self._temperatures,
            self._seeds,
            self._offsets[call],
            False,
            False,
        )

    def _pytorch(self, call: int) -> object:
        return sample_with_pytorch(self._inputs[call], self._k)


def sample_with_pytorch(probs: Tensor, k: int) -> Tensor:
    if k >= probs.shape[1]:
        return torch.multinomial(probs, 1)[:, 0]
    values, indices = probs.topk(k, sorted=False)
    return indices.gather(1, torch.multinomial(values, 1))[:, 0]
