"""The PEP 517 backend: `pip install .` builds //:wheel for the Python that asks."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class UnsupportedOperation(Exception):
    """PEP 517's way to decline."""


def _require_python() -> None:
    """pip would refuse the wheel only after it is built. An old Python has no tomllib."""
    pyproject = Path("pyproject.toml").read_text(encoding="utf-8")
    (oldest,) = re.findall(r'^requires-python = ">=(.+)"$', pyproject, re.MULTILINE)
    if sys.version_info < tuple(map(int, oldest.split("."))):
        sys.exit(f"Sortilege needs Python {oldest} or later, and this is {sys.version.split()[0]}.")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    _require_python()
    environment = {**os.environ, "SORTILEGE_WHEEL_PYTHON": sys.executable}
    environment.pop("PYTHONPATH", None)  # pip's build isolation would hide conda's own packages.
    # A batch run with its own output base leaves no server behind, and does not disturb the
    # builds of a checkout.
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            [
                Path("tools/bazel").resolve(),
                "--batch",
                f"--output_base={scratch}/output",
                "build",
                f"--symlink_prefix={scratch}/",
                "//:wheel",
            ],
            env=environment,
            check=True,
        )
        (wheel,) = Path(scratch, "bin").glob("*.whl")
        shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("Sortilege has no sdist; install from a checkout or a git URL")
