"""Which tensors take the kernel path. All others take the portable one."""

import functools

import torch

KERNEL_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


@functools.cache
def is_hopper(device: torch.device) -> bool:
    # ROCm devices are also called "cuda", and some of them report 9.0.
    if device.type != "cuda" or torch.version.cuda is None:
        return False
    return torch.cuda.get_device_capability(device) == (9, 0)


def has_kernel(tensor: torch.Tensor) -> bool:
    return tensor.dtype in KERNEL_DTYPES and is_hopper(tensor.device)


def describe(device: torch.device) -> str:
    if not is_hopper(device):
        return "portable path"
    names = ", ".join(str(dtype).removeprefix("torch.") for dtype in KERNEL_DTYPES)
    return f"kernel path ({names})"
