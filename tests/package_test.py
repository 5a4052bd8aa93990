"""The wheel and the bundle work outside the checkout."""

import os
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from sortilege import _kernels

ROOT = Path(__file__).parent.parent
READELF = Path(sys.base_prefix, "bin/x86_64-conda-linux-gnu-readelf")


def run(*command, folder, check=True):
    """With nothing of the source tree on the path."""
    environment = {**os.environ, "PYTHONPATH": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0) == check, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def wheel():
    (path,) = ROOT.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = ["install", "--no-index", "--no-deps", "--target=."]
    run(sys.executable, "-m", "pip", *install, wheel, folder=folder)
    return folder


def test_the_installed_package_reports_its_version_and_path(site, wheel):
    report = run(sys.executable, "-m", "sortilege", folder=site)
    assert f"sortilege {wheel.name.split('-')[1]}," in report
    assert "sample_from_probs: portable path" in report
    assert "gated_linear: portable path" in report


def test_the_wheel_holds_only_the_package(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert all(name.startswith("sortilege") for name in names)
    assert {"sortilege/_kernels.so", "sortilege/py.typed"} <= set(names)
    assert wheel.stat().st_size < 20_000_000


def test_the_extension_needs_only_system_libraries(site):
    dynamic = run(READELF, "--dynamic", "sortilege/_kernels.so", folder=site)
    assert "libc.so" in dynamic
    for unwanted in ["RUNPATH", "RPATH", "libtorch", "libcuda", "libpython"]:
        assert unwanted not in dynamic


def test_the_bundle_runs_the_quickstart(tmp_path):
    output = run(sys.executable, ROOT / "bundle.pyz", "quickstart", "--batch=2", folder=tmp_path)
    assert "portable" in output
    assert "agrees with torch.topk" in output
    assert "gated_linear agree with" in output
    assert "agrees with torch.sort" in output


def test_the_bundle_fails_without_a_gpu(tmp_path):
    bundle = [sys.executable, ROOT / "bundle.pyz"]
    assert "needs a Hopper GPU" in run(*bundle, "test", "-x", folder=tmp_path, check=False)
    assert "need a CUDA GPU" in run(*bundle, "bench", "sampling", folder=tmp_path, check=False)


def test_pip_refuses_an_old_python_before_it_builds(monkeypatch, tmp_path):
    backend = runpy.run_path(ROOT / "tools/wheel/backend.py")
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "version_info", (3, 9, 18))
    with pytest.raises(SystemExit, match=r"needs Python 3\.15 or later"):
        backend["build_wheel"](tmp_path)


def test_the_extension_can_read_this_pytorch_s_tensors():
    x = torch.zeros(3)
    with pytest.raises(ValueError, match="the kernel expects CUDA tensors"):
        _kernels.SortPlan(3, 4, 1).run(x, x, False, None)
