"""The PEP 517 backend: `pip install .` builds //:wheel for the Python that asks."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class UnsupportedOperation(Exception):
    """PEP 517's way to decline."""


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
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
