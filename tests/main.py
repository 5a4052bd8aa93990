"""What Bazel runs for each test target."""

import os
import sys

import pytest

if __name__ == "__main__":
    scratch = os.environ["TEST_TMPDIR"]
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = scratch
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch
    # Tests run side by side, so a thread that spins takes the core that its team is waiting for.
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    sys.exit(pytest.main(sys.argv[1:]))
