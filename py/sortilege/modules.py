"""Linear layers, as modules."""

from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from sortilege.linear_layers import linear


class Linear(nn.Linear):
    """A `torch.nn.Linear` that calls `sortilege.linear`."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def replace_linears(model: nn.Module) -> int:
    """Turns each plain `nn.Linear` of a model into a `Linear`, in place, and returns how many.

    The modules stay the same objects, with their parameters, ties and hooks. Subclasses,
    parametrised layers, patched `forward` methods and weights of a tensor subclass other than
    DTensor, such as quantised ones, are left alone.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    layers = [module for module in model.modules() if _is_plain_linear(module)]
    for layer in layers:
        layer.__class__ = Linear
    return len(layers)


def _is_plain_linear(module: nn.Module) -> bool:
    if type(module) is not nn.Linear or "forward" in vars(module):
        return False
    weight = getattr(module, "weight", None)
    return type(weight.to_local() if type(weight) is DTensor else weight) in (nn.Parameter, Tensor)
