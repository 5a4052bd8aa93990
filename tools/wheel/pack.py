"""Packs the package's files into a wheel, with the metadata of pyproject.toml."""

import os
import tomllib
from pathlib import Path

from absl import app, flags, logging
from pyproject_metadata import StandardMetadata
from wheel.wheelfile import WheelFile

_OUTPUT = flags.DEFINE_string("output", None, "The wheel to write.", required=True)
_PYPROJECT = flags.DEFINE_string("pyproject", None, "The project's pyproject.toml.", required=True)

_ZIP_EPOCH = "315532800"


def main(argv: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)  # Or every file is logged.
    pyproject = Path(_PYPROJECT.value)
    metadata = StandardMetadata.from_pyproject(
        tomllib.loads(pyproject.read_text(encoding="utf-8")), pyproject.parent
    )
    tag = Path(_OUTPUT.value).stem.split("-", 2)[2]
    os.environ["SOURCE_DATE_EPOCH"] = _ZIP_EPOCH  # The same files give the same archive.
    with WheelFile(_OUTPUT.value, "w") as wheel:
        for path in sorted(argv[1:]):
            wheel.writestr(path.rpartition("py/")[2], Path(path).read_bytes())
        wheel.writestr(f"{wheel.dist_info_path}/METADATA", metadata.as_rfc822().as_bytes())
        wheel.writestr(
            f"{wheel.dist_info_path}/WHEEL",
            f"Wheel-Version: 1.0\nGenerator: sortilege\nRoot-Is-Purelib: false\nTag: {tag}\n",
        )


if __name__ == "__main__":
    app.run(main)
