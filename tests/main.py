"""What Bazel runs for each test target."""

import os
import sys

import pytest

if __name__ == "__main__":
    scratch = os.environ["TEST_TMPDIR"]
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = scratch
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch
    sys.exit(pytest.main(sys.argv[1:]))
