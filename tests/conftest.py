import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from sortilege import _paths

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") is None:
        return
    if not (torch.cuda.is_available() and _paths.is_hopper(torch.device("cuda"))):
        give_up = pytest.fail if os.environ.get("SORTILEGE_REQUIRE_GPU") else pytest.skip
        give_up("needs a Hopper GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The portable path, then the kernel path."""
    return request.param


@pytest.fixture(autouse=True)
def _seed_pytorch():
    torch.manual_seed(0)


@pytest.fixture
def return_memory():
    """For tests that take many gigabytes, since other processes may share the GPU."""
    yield
    torch.cuda.empty_cache()
