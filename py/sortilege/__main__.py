"""Prints the versions, the devices and the path that each op takes on them."""

import importlib.metadata
import platform

import torch
from absl import app

from sortilege import _kernels, _paths

_KERNEL_DTYPES = {
    **dict.fromkeys(
        ["sample", "sample_from_probs", "sample_with_logprobs", "logprobs", "filter_logits"],
        _paths.SAMPLING_DTYPES,
    ),
    **dict.fromkeys(["linear", "gated_linear"], _paths.LINEAR_DTYPES),
    **dict.fromkeys(["sort", "argsort", "topk", "sort_values"], _paths.SORTING_DTYPES),
}


def _version() -> str:
    try:
        return importlib.metadata.version("sortilege")
    except importlib.metadata.PackageNotFoundError:
        return "(source tree)"


def main(_: list[str]) -> None:
    major, minor = divmod(_kernels.CUDA_VERSION // 10, 100)
    print(f"sortilege {_version()}, built with CUDA {major}.{minor}")
    print(f"Python {platform.python_version()}, PyTorch {torch.__version__}")
    devices = {torch.device("cpu"): platform.machine()}
    for index in range(torch.cuda.device_count()):
        devices[torch.device("cuda", index)] = torch.cuda.get_device_name(index)
    for device, name in devices.items():
        print(f"{device} ({name})")
        for op, dtypes in _KERNEL_DTYPES.items():
            print(f"  {op}: {_paths.describe(device, dtypes)}")


if __name__ == "__main__":
    app.run(main)
