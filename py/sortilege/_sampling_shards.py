"""Runs the sampler on DTensors: each rank gathers the vocabulary of its own rows."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from sortilege import _checks, _row_parameters


def call[Result](function: Callable[..., Result], arguments: dict[str, Any]) -> Result:
    """Calls a sampling function whose first argument is a DTensor, and gives DTensors back.

    The results are sharded like the batch, and replicated where the vocabulary was sharded.
    """
    (rows_name, rows), *others = arguments.items()
    _checks.check_rows(rows_name, rows)
    if arguments.get("out") is not None:
        raise ValueError(f"out must be None when {rows_name} is a DTensor, got a tensor")
    settings = {name: _whole(name, value, rows) for name, value in others}
    if "seed" in settings and settings["seed"] is None and settings["offset"] is None:
        settings |= _agreed_seeds(arguments["generator"], rows)

    by_batch = [_if_on_batch(placement, rows) for placement in rows.placements]
    # Under a shared seed a row draws by its place in the whole batch, so each rank needs all.
    placements = [Replicate()] * len(by_batch) if _is_shared(settings.get("seed")) else by_batch
    results: Any = function(
        rows.redistribute(placements=placements).to_local(),
        **{name: _own_part(value, rows, placements) for name, value in settings.items()},
    )

    def joined(part: Tensor) -> DTensor:
        shape = rows.shape[: part.dim()]
        strides = torch.empty(shape, device="meta").stride()
        whole = DTensor.from_local(part, rows.device_mesh, placements, shape=shape, stride=strides)
        return whole.redistribute(placements=by_batch)

    results = (
        joined(results) if isinstance(results, Tensor) else results._make(map(joined, results))
    )
    return results  # type: ignore[no-any-return]


def _whole(name: str, value: object, rows: DTensor) -> object:
    """A per-row tensor, as a plain one that is 0-d or has the shape of the whole batch."""
    if not isinstance(value, Tensor):
        return value
    value = value.full_tensor() if isinstance(value, DTensor) else value
    flat = _row_parameters.per_row(name, value, rows, allow_floats=True)
    return flat.reshape(rows.shape[:-1]) if flat.dim() else flat


def _agreed_seeds(generator: torch.Generator | None, rows: DTensor) -> dict[str, object]:
    """Ranks that hold the same row must draw the same token, though their generators differ."""
    mesh, batch = rows.device_mesh, rows.shape[:-1]
    own = _row_parameters.draw_seed(generator, rows.device)
    seed = DTensor.from_local(own, mesh, [Partial("max")] * mesh.ndim).full_tensor()
    places = torch.arange(batch.numel(), device=rows.device).view(batch)
    return {"seed": seed.expand(batch), "offset": places, "generator": None}


def _if_on_batch(placement: Placement, rows: DTensor) -> Placement:
    is_on_batch = type(placement) is Shard and placement.dim % rows.dim() < rows.dim() - 1
    return placement if is_on_batch else Replicate()


def _is_shared(seed: object) -> bool:
    return seed.dim() == 0 if isinstance(seed, Tensor) else seed is not None


def _own_part(value: object, rows: DTensor, placements: Sequence[Placement]) -> object:
    if not isinstance(value, Tensor) or value.dim() == 0:
        return value
    replicated = DTensor.from_local(value, rows.device_mesh)
    return replicated.redistribute(placements=placements).to_local()
