from torch import Tensor

CUDA_VERSION: int
MAX_ROWS: int
MAX_VOCABULARY: int

def sample_from_probs(
    probs: Tensor,
    top_k: Tensor | int,
    seed: Tensor | int,
    offset: Tensor | int,
    seed_is_shared: bool,
    invalid_token: int,
    tokens: Tensor,
    routes: Tensor | None = None,
    cluster_blocks: int = 0,
) -> None: ...
