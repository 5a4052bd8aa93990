"""The tables of docs/benchmarks.md that the benchmarks' default runs fill in."""

from tools.bench.results import Record
from tools.bench.tables import Axis, Show, Table


def _time(microseconds: float) -> str:
    return f"{microseconds:,.0f}" if microseconds >= 1000 else f"{microseconds:.1f}"


def _time_of(name: str) -> Show:
    return lambda record: _time(record[name])


def _bold_if(is_missed: bool, text: str) -> str:
    return f"**{text}**" if is_missed else text


def _misses(record: Record, name: str) -> bool:
    """A record with several targets names the tasks or the peers of those that it missed."""
    return name in record["missed"].split() if "missed" in record else not record.get("met", True)


def _with_ratio(name: str, peer: str) -> Show:
    return lambda record: _bold_if(
        _misses(record, peer), f"{_time(record[name])} ({record[f'{peer} / ours']:.2f}×)"
    )


# Linear layers.

_WEIGHTS = [(128, 2048), (256, 7168), (2048, 4096), (5120, 2048), (4096, 4096), (6144, 4096)]
_WEIGHTS += [(4096, 14336), (28672, 4096)]
_BESIDE_CUBLAS = _with_ratio("ours", "cublas")


def _with_tokens(record: Record) -> str:
    return f"{record['m']:,}: {_BESIDE_CUBLAS(record)}"


_LINEAR = Table(
    "linear",
    "N × K",
    [Axis(f"{n} × {k}", {"n": [n], "k": [k]}) for n, k in _WEIGHTS],
    [
        Axis("M = 1", {"m": [1]}),
        *(Axis(str(m), {"m": [m]}) for m in [32, 64, 128]),
        Axis("Near 1,000", {"m": range(900, 1000)}, _with_tokens),
        Axis("The largest", {"m": [8192, 14_104, 16_294]}, _with_tokens),
    ],
    _BESIDE_CUBLAS,
)

# Sampling from logits.

_KIND_NAMES = ["greedy", "temperature", "k", "k_p", "large_k_p", "p", "min_p", "joint"]
_KINDS = [Axis(f"`{name}`", {"kind": [name]}) for name in [*_KIND_NAMES, "min_p_first", "mixed"]]
_BATCHES = [
    Axis("B = 1", {"batch": [1]}),
    *(Axis(str(b), {"batch": [b]}) for b in [8, 32, 64, 256]),
]


def _task_time(record: Record, task: str) -> str:
    return _bold_if(_misses(record, task), _time(record[task]))


def _peer_time(record: Record, task: str) -> str:
    return _time(record[f"peer / {task}"] * record[task])


def _beside_target(record: Record) -> str:
    text = f"{_time(record['sample'])} / {_time(record['target'])}"
    return _bold_if(_misses(record, "sample"), text)


def _sampling_peer(record: Record) -> str:
    return f"{_peer_time(record, 'sample')} ({record['peer / sample']:.1f}×)"


def _scoring(record: Record) -> str:
    return f"{_task_time(record, 'sample_with_logprobs')} / {_task_time(record, 'logprobs')}"


def _filtering(record: Record) -> str:
    ratio = record.get("peer / filter_logits")
    return _task_time(record, "filter_logits") + (f" ({ratio:.1f}×)" if ratio else "")


def _logits(rows: list[Axis], show: Show) -> Table:
    return Table("logits", "Kind", rows, _BATCHES, show)


_RAW_PEER = Axis("PyTorch's raw one", {}, lambda record: _peer_time(record, "logprobs"))

# Sorting values.

_GROUPS = [
    ["leaderboard"],
    ["normal", "uniform", "bits", "sorted"],
    ["bf16_rounded", "half_zeros", "16_values", "cluster", "tight_cluster"],
    ["hidden_uniform", "hidden_nested"],
]


def _under_target(group: list[str]) -> list[Axis]:
    target = Axis("*Target*", {"data": group}, lambda record: f"*{record['target']}×*")
    return [target, *(Axis(f"`{data}`", {"data": [data]}) for data in group)]


_VALUES = Table(
    "sort",
    "Data",
    [
        Axis("CUB on `normal`", {"data": ["normal"]}, _time_of("cub")),
        *(row for group in _GROUPS for row in _under_target(group)),
    ],
    [Axis(f"10^{power}", {"length": [10**power]}) for power in [5, 6, 7, 8]],
    _with_ratio("ours", "cub"),
)

# Sorting with indices.

_DTYPES = {"float32": "32-bit", "bfloat16": "bfloat16"}
_LENGTHS = [Axis(f"10^{power}", {"shape": [f"1e{power}"]}) for power in [5, 7, 8]]
_SORTS = [Axis(f"`{op}`", {"op": [op]}) for op in ["sort", "argsort"]]
_SELECTIONS = [Axis(f"k = {k:,}", {"op": [f"top{k}"]}) for k in [8, 50, 1000]]


def _matrices(*shapes: str) -> list[Axis]:
    return [Axis(f"[{shape.replace('x', ', ')}]", {"shape": [shape]}) for shape in shapes]


_LOGIT_SHAPES = _matrices("1x151936", "64x151936")
_SHAPES = [*_LENGTHS, *_LOGIT_SHAPES, *_matrices("4096x4096", "65536x256", "4096x128", "16x256")]


def _beside_torch(name: str) -> Table:
    rows = [Axis(row.label, {**row.fields, "dtype": [_DTYPES[name]]}) for row in _SHAPES]
    return Table("stable_sort", name, rows, [*_SORTS, *_SELECTIONS], _with_ratio("ours", "torch"))


_SORT_PAIRS = Table(
    "stable_sort",
    "CUB",
    [Axis(name, {"dtype": [dtype], "op": ["sort"]}) for name, dtype in _DTYPES.items()],
    _LENGTHS,
    _with_ratio("cub", "cub"),
)
_TOP_K = Table(
    "stable_sort",
    "FlashInfer",
    [
        Axis(f"{name}, {row.label}", {**row.fields, "dtype": [dtype]})
        for name, dtype in _DTYPES.items()
        for row in _LOGIT_SHAPES
    ],
    _SELECTIONS,
    _with_ratio("flashinfer", "flashinfer"),
)

TABLES = {
    "linear": _LINEAR,
    "sample": _logits([Axis("The read", {}, _time_of("read")), *_KINDS], _beside_target),
    "peers of sample": _logits(_KINDS, _sampling_peer),
    "logprobs": _logits([*_KINDS, _RAW_PEER], _scoring),
    "filter_logits": _logits([Axis("The copy", {}, _time_of("copy")), *_KINDS], _filtering),
    "sort_values": _VALUES,
    "sort, float32": _beside_torch("float32"),
    "sort, bfloat16": _beside_torch("bfloat16"),
    "SortPairs": _SORT_PAIRS,
    "top_k": _TOP_K,
}
