"""Zips files, at their paths in the repository, into an archive that Python can run."""

import zipfile
from pathlib import Path

from absl import app, flags

_OUTPUT = flags.DEFINE_string("output", None, "The archive to write.", required=True)
_MAIN = flags.DEFINE_string("main", None, "What running the archive runs.", required=True)
_GENERATED = flags.DEFINE_string("generated", None, "Bazel's root for outputs.", required=True)


def main(argv: list[str]) -> None:
    with zipfile.ZipFile(_OUTPUT.value, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in argv[1:]:
            name = (
                "__main__.py" if path == _MAIN.value else path.removeprefix(f"{_GENERATED.value}/")
            )
            archive.writestr(name, Path(path).read_bytes())


if __name__ == "__main__":
    app.run(main)
