"""Which tensors take the kernel path. All others take the portable one."""

import functools

import torch

SAMPLING_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
LINEAR_DTYPES = (torch.float16, torch.bfloat16)
SORTING_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int32)


@functools.cache
def is_hopper(device: torch.device) -> bool:
    # ROCm devices are also called "cuda", and some of them report 9.0.
    if device.type != "cuda" or torch.version.cuda is None:
        return False
    return torch.cuda.get_device_capability(device) == (9, 0)


def has_kernel(tensor: torch.Tensor, dtypes: tuple[torch.dtype, ...]) -> bool:
    return tensor.dtype in dtypes and is_hopper(tensor.device)


def describe(device: torch.device, dtypes: tuple[torch.dtype, ...]) -> str:
    if not is_hopper(device):
        return "portable path"
    names = ", ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
    return f"kernel path ({names})"
