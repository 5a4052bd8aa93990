"""Seeded random calls of every public function, for the sweep and the soak test."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

import sortilege as sl
from tools.bench import rows, values

SAMPLING = ["sample", "sample_from_probs", "sample_with_logprobs", "logprobs", "filter_logits"]
LINEAR = ["linear", "gated_linear"]
SORTING = ["sort_values", "sort", "argsort", "topk"]
FUNCTIONS = [*SAMPLING, *LINEAR, *SORTING]

_SHORT_FLOATS = [torch.float16, torch.bfloat16]
_VOCABULARIES = [32_000, 32_064, 49_152, 50_257, 100_352, 128_256, 151_665, 201_088, 262_144]
_MOST_TOKENS = 300_000
_MOST_ROWS = 2560
# The widths of GPT-2, SmolLM, Qwen, Gemma, Phi, Mistral and gpt-oss models.
_WIDTHS = [576, 768, 896, 1024, 1152, 1536, 2304, 2560, 2880, 3072, 3584, 4864, 5376, 6912, 8192]
_WIDTHS += [8960, 9728, 11_008, 13_824, 18_944, 21_504, 27_648]
_MOST_BATCH = 16_384

type Arguments = dict[str, Any]


class Call(NamedTuple):
    function: str
    data: str
    arguments: Arguments  # The input comes first.

    @property
    def input(self) -> Tensor:
        first: Tensor = next(iter(self.arguments.values()))
        return first

    def run(self) -> Any:
        return getattr(sl, self.function)(**self.arguments)

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> "Call":
        return self._replace(
            arguments={
                name: change(value) if isinstance(value, Tensor) else value
                for name, value in self.arguments.items()
            }
        )

    def describe(self) -> str:
        arguments = ", ".join(f"{name}={_describe(v)}" for name, v in self.arguments.items())
        return f"{self.function}({arguments}) on {self.data}"


def _describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    text = str(value.dtype).removeprefix("torch.") + str(list(value.shape))
    text += "" if value.is_contiguous() else f" by {list(value.stride())}"
    return text + (f" from {value.storage_offset()}" if value.storage_offset() else "")


def copy_view(view: Tensor, allocate: Callable[[Tensor], Tensor] = torch.empty_like) -> Tensor:
    """With the same gaps and alignment. `allocate` gives a row like the one that it is shown."""
    whole = view.as_strided([view.untyped_storage().nbytes() // view.itemsize], [1], 0)
    copy = allocate(whole).copy_(whole)
    return copy[view.storage_offset() :].as_strided(view.shape, view.stride())


class _Drawer:
    """Its choices depend on the seed, and not on `scale`, which multiplies the first axis."""

    def __init__(self, function: str, seed: int, most: int, scale: int) -> None:
        self._function, self._most, self._scale = function, most, scale
        self._random = random.Random(f"{function} {seed}")

    def sampling(self) -> Call:
        vocabulary = self._common_or_any(_VOCABULARIES, min(_MOST_TOKENS, self._most))
        batch = self._size(min(_MOST_ROWS, self._most // vocabulary)) * self._scale
        pattern = self._random.choice(["softmax", "softmax", "zipf"])
        dtype = self._random.choice([torch.float32, *_SHORT_FLOATS])
        logits = rows.make_logits(pattern, batch, vocabulary, str(torch.get_default_device()))
        if self._function == "sample_from_probs":
            arguments: Arguments = {"probs": self._view(logits.softmax(-1).to(dtype))}
        else:
            arguments = {"logits": self._view(logits.to(dtype))}

        filters = {
            "temperature": self._random.choice([0.0, 0.3, 0.6, 0.7, 0.8, 1.0, 1.2]),
            "top_k": self._size(1024),
            "top_p": self._random.choice([0.5, 0.8, 0.9, 0.95, 0.99]),
            "min_p": self._random.choice([0.01, 0.05, 0.1]),
        }
        are_tensors = self._chance(0.5)
        for name, value in filters.items():
            if self._chance(0.5) and (name != "temperature" or "logits" in arguments):
                arguments[name] = torch.full([batch], value) if are_tensors else value
        if self._chance(0.2):
            arguments["order"] = self._random.choice(["joint", "min_p_first"])

        if self._function == "logprobs":
            arguments["tokens"] = logits.argmax(-1)
        elif self._function != "filter_logits" and self._chance(0.7):
            arguments |= {name: torch.randint(2**62, [batch]) for name in ["seed", "offset"]}
        return Call(self._function, pattern, arguments)

    def linear(self) -> Call:
        depth = self._common_or_any(_WIDTHS, min(_WIDTHS[-1], self._most))
        features = self._common_or_any(_WIDTHS, min(_MOST_TOKENS, self._most // depth))
        batch = self._size(min(_MOST_BATCH, self._most // max(depth, features))) * self._scale
        dtype = self._random.choice(_SHORT_FLOATS)
        halves = 2 if self._function == "gated_linear" else 1
        arguments: Arguments = {
            "x": self._view(torch.randn(batch, depth, dtype=dtype)),
            "weight": torch.randn(halves * features, depth, dtype=dtype) / math.sqrt(depth),
        }
        if self._function == "linear":
            for name, shape in {"bias": [features], "residual": [batch, features]}.items():
                if self._chance(0.25):
                    arguments[name] = torch.randn(shape, dtype=dtype)
        return Call(self._function, "normal", arguments)

    def sorting(self) -> Call:
        count = self._size(self._most)
        length = count if self._chance(0.4) else self._size(count)
        shape, dim = ([length], 0) if length == count else ([count // length, length], 1)
        if dim == 1 and self._chance(0.25):
            shape, dim = shape[::-1], 0
        shape[0] *= self._scale
        data = "normal" if self._chance(0.5) else self._random.choice(list(values.MAKERS))
        dtype = self._random.choice(["32-bit", *values.DTYPES])
        x = values.make_values_as(dtype, data, math.prod(shape), str(torch.get_default_device()))
        arguments: Arguments = {"x": self._view(x.view(shape)), "dim": dim}
        if self._function == "topk":
            arguments |= {"k": self._size(length), "largest": self._chance(0.8)}
        else:
            arguments["descending"] = self._chance(0.3)
        return Call(self._function, data, arguments)

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _size(self, most: int) -> int:
        """Each order of magnitude is as likely as the next."""
        return int((most + 1) ** self._random.random())

    def _common_or_any(self, common: list[int], most: int) -> int:
        fitting = [size for size in common if size <= most]
        return self._random.choice(fitting) if fitting and self._chance(0.7) else self._size(most)

    def _view(self, dense: Tensor) -> Tensor:
        """Mostly `dense` itself, and otherwise its values among others."""
        if self._chance(0.7):
            return dense
        *batch, length = dense.shape
        before, step, after = self._random.choice([(0, 1, 64), (0, 1, 3), (1, 1, 0), (0, 2, 0)])
        wider = dense.new_zeros(*batch, before + step * length + after)
        return wider[..., before : before + step * length : step].copy_(dense)


def draw(function: str, seed: int, most_elements: int, device: str, scale: int = 1) -> Call:
    """The seed fixes the shapes and options. The values come from PyTorch's default generator."""
    drawer = _Drawer(function, seed, most_elements, scale)
    with torch.device(device):
        if function in SAMPLING:
            return drawer.sampling()
        return drawer.linear() if function in LINEAR else drawer.sorting()
