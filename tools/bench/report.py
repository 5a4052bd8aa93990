"""What every benchmark does around its measurements: progress, peers, a table and JSON."""

import functools
import importlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from absl import app, flags, logging
from tabulate import tabulate
from tqdm import tqdm

_JSON = flags.DEFINE_string("json", None, "Also write the results to this file.")

type Record = dict[str, Any]


def require_gpu() -> None:
    if not torch.cuda.is_available():
        sys.exit("The benchmarks need a CUDA GPU, and PyTorch sees none.")


def check_choices(given: flags.FlagHolder[Any], known: Sequence[str]) -> None:
    if not set(given.value) <= set(known):
        raise app.UsageError(f"--{given.name} takes {', '.join(known)}; got {given.value}")


def user_path(name: str) -> Path:
    """Under `bazel run`, a relative path means the folder that the user ran it from."""
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name)


@functools.cache
def import_peer(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        logging.warning("Timing without %s, which is absent: %s", name, error)
        return None


def run[Case](
    cases: Sequence[Case], measure: Callable[[Case], list[Record]], sort_by: str | None = None
) -> list[Record]:
    """Prints a table for each timing method. A record is a line, and names its "method"."""
    torch.manual_seed(0)
    device = torch.cuda.get_device_name()
    records: list[Record] = []
    setting = {
        "benchmark": Path(sys.argv[0]).stem,
        "flags": [name for name in flags.FLAGS if flags.FLAGS[name].present],
        "device": device,
        "torch": torch.__version__,
    }
    for done, case in enumerate(tqdm(cases, unit="case", disable=None), start=1):
        records += measure(case)
        if _JSON.value:  # After each case, so that a run that is cut short keeps what it has.
            results = {**setting, "is_complete": done == len(cases), "records": records}
            user_path(_JSON.value).write_text(json.dumps(results, indent=1), encoding="utf-8")
    print(f"{device}, PyTorch {torch.__version__}. Times are in microseconds.")
    for method in dict.fromkeys(record["method"] for record in records):
        lines = [
            {column: value for column, value in record.items() if column != "method"}
            for record in records
            if record["method"] == method
        ]
        if sort_by:
            lines.sort(key=lambda line: line[sort_by])
        print(f"\n{method}\n\n{tabulate(lines, 'keys', 'github', floatfmt='.2f')}")
    return records


def print_verdict(records: Sequence[Record]) -> None:
    verdicts = [record["met"] for record in records if "met" in record]
    print(f"\n{sum(verdicts)} of {len(verdicts)} targets are met.")
