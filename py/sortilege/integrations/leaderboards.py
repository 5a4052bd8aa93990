"""Writes entries for FlashInfer-Bench and for GPU MODE's sort, which call the installed package.

python -m sortilege.integrations.leaderboards FOLDER
"""

import json
import sys
from pathlib import Path

from absl import app, flags

_AUTHOR = flags.DEFINE_string("author", "sortilege", "Who the solutions say that they are by.")

_SAMPLING = """import sortilege


def run(probs, top_k, samples):
    sortilege.sample_from_probs(probs, top_k=top_k, out=samples)
"""

_GEMM = """import sortilege


def run(A, B, C):
    sortilege.linear(A, B, out=C)
"""

_SORT = """import sortilege


def custom_kernel(data):
    values, output = data
    return sortilege.sort_values(values, out=output)
"""

# Each of FlashInfer-Bench's definitions, with its type of operation and its solution.
_DEFINITIONS = {
    "top_k_sampling_from_probs_v151936": ("sampling", _SAMPLING),
    "top_k_sampling_from_probs_v129280": ("sampling", _SAMPLING),
    "gemm_n5120_k2048": ("gemm", _GEMM),
    "gemm_n4096_k14336": ("gemm", _GEMM),
}


def _entries(author: str) -> dict[Path, str]:
    entries = {Path("gpu_mode/sortilege_sort.py"): _SORT}
    for definition, (operation, source) in _DEFINITIONS.items():
        name = f"sortilege_{definition}"
        solution = {
            "name": name,
            "definition": definition,
            "author": author,
            "description": "Calls the installed sortilege package.",
            "spec": {
                "language": "python",
                "target_hardware": ["NVIDIA_H100", "NVIDIA_H200"],
                "entry_point": "main.py::run",
                "dependencies": ["sortilege"],
                "destination_passing_style": True,
            },
            "sources": [{"path": "main.py", "content": source}],
        }
        path = Path("solutions/sortilege", operation, definition, f"{name}.json")
        entries[path] = json.dumps(solution, indent=2) + "\n"
    return entries


def write(folder: Path, author: str = "sortilege") -> list[Path]:
    """Writes the entries under a folder, such as a FlashInfer-Bench data set, and lists them."""
    if not author.strip():
        raise ValueError("author must be a name, got an empty one")
    files = {folder / path: text.encode() for path, text in _entries(author).items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise FileExistsError(f"{path} has other contents; move it away first")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(files)


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("Name one folder to write to.")
    try:
        print(*write(Path(argv[1]), _AUTHOR.value), sep="\n")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    app.run(main)
