from torch import Tensor

from sortilege._sampling_types import Draw, Filters, Scores

CUDA_VERSION: int
MAX_ROWS: int
MAX_VOCABULARY: int

def run_sampler(
    rows: Tensor,
    are_logits: bool,
    filters: Filters,
    draw: Draw | None,
    scores: Scores | None,
    filtered: Tensor | None,
    routes: Tensor | None = None,
    cluster_blocks: int = 0,
) -> None: ...
