"""Runs the bundle on a GPU machine that has no Bazel and no network.

python bundle.pyz test [pytest arguments]     the GPU tests; without a Hopper GPU they fail
python bundle.pyz sanitize [TOOL...]          memcheck, racecheck and synccheck
python bundle.pyz bench NAME [flags]          a benchmark, such as `sampling`
python bundle.pyz quickstart [flags]
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from absl import app, logging

_SANITIZERS = ("memcheck", "racecheck", "synccheck")


def _commands(root: Path, words: list[str]) -> list[list[str]]:
    pytest = [sys.executable, "-m", "pytest", "-q", str(root / "tests")]
    match words:
        case ["test", *arguments]:
            return [[*pytest, "-m", "gpu", *arguments]]
        case ["sanitize", *tools] if set(tools) <= set(_SANITIZERS):
            options = ["--error-exitcode=1", "--kernel-name=kns=sortilege"]
            return [
                ["compute-sanitizer", f"--tool={tool}", *options, *pytest, "-m", "sanitize"]
                for tool in tools or _SANITIZERS
            ]
        case ["bench", name, *arguments]:
            return [[sys.executable, "-m", f"tools.bench.{name}", *arguments]]
        case ["quickstart", *arguments]:
            return [[sys.executable, str(root / "py/examples/quickstart.py"), *arguments]]
    raise app.UsageError(f"Unknown command: {' '.join(words)!r}")


def _unpack(bundle: str, root: Path) -> None:
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(root)
    (wheel,) = root.glob("*.whl")
    # The bundle takes the machine's Python and PyTorch, even where those are older than users need.
    install = ["install", "--quiet", "--no-index", "--no-deps", "--ignore-requires-python"]
    install += ["--root-user-action=ignore", f"--target={root}"]
    subprocess.run([sys.executable, "-m", "pip", *install, wheel], check=True)


def main(argv: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        commands = _commands(Path(folder), argv[1:])
        _unpack(argv[0], Path(folder))
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")])),
            "PYTHONSAFEPATH": "1",  # Inside a checkout too, run the bundle's code.
            "SORTILEGE_REQUIRE_GPU": "1",
        }
        if argv[1] == "sanitize":
            # Lets memcheck see where each tensor ends.
            environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        failed = False
        for command in commands:
            logging.info("Running %s", " ".join(command))
            failed |= subprocess.run(command, env=environment, check=False).returncode != 0
        return int(failed)


def _parse_own_flags(argv: list[str]) -> list[str]:
    """Flags after the command are the command's."""
    return app.parse_flags_with_usage(argv[:2]) + argv[2:]


if __name__ == "__main__":
    app.run(main, flags_parser=_parse_own_flags)
