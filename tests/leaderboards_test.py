"""The entries for FlashInfer-Bench and GPU MODE run."""

import json
import runpy

import pytest
import torch

from sortilege.integrations import leaderboards

VOCABULARIES = {f"top_k_sampling_from_probs_v{size}": size for size in [151_936, 129_280]}
WEIGHTS = {"gemm_n5120_k2048": (5120, 2048), "gemm_n4096_k14336": (4096, 14_336)}


@pytest.fixture
def folder(tmp_path):
    leaderboards.main(["leaderboards", str(tmp_path)])
    return tmp_path


@pytest.fixture(autouse=True)
def _default_flags():
    leaderboards.flags.FLAGS.mark_as_parsed()


def solution(folder, definition):
    (path,) = folder.glob(f"solutions/**/{definition}/*.json")
    described = json.loads(path.read_text())
    assert described["definition"] == definition
    scope = {}
    exec(described["sources"][0]["content"], scope)
    return scope[described["spec"]["entry_point"].split("::")[1]]


@pytest.mark.parametrize("definition", VOCABULARIES)
def test_sampling(folder, device, definition):
    probs = torch.randn(3, VOCABULARIES[definition], device=device).softmax(-1)
    top_k = torch.tensor([1, 5, 50], dtype=torch.int32, device=device)
    samples = torch.full((3,), -1, device=device)
    solution(folder, definition)(probs, top_k, samples)
    assert ((probs > probs.gather(1, samples[:, None])).sum(1) < top_k).all()


@pytest.mark.parametrize("definition", WEIGHTS)
def test_gemm(folder, device, definition):
    weight = torch.randn(WEIGHTS[definition], device=device).half()
    x = torch.randn(2, weight.shape[1], device=device).half()
    out = x.new_zeros(2, len(weight))
    solution(folder, definition)(x, weight, out)
    torch.testing.assert_close(out.float(), x.float() @ weight.float().T, rtol=2e-3, atol=1e-2)


def test_sort(folder, device):
    custom_kernel = runpy.run_path(folder / "gpu_mode/sortilege_sort.py")["custom_kernel"]
    values, output = torch.randn(2, 100_000, device=device)
    assert custom_kernel((values, output)) is output
    assert output.equal(values.sort().values)


def test_a_folder_and_an_author_are_needed(tmp_path):
    with pytest.raises(leaderboards.app.UsageError, match="Name one folder"):
        leaderboards.main(["leaderboards"])
    with pytest.raises(ValueError, match="author must be a name"):
        leaderboards.write(tmp_path, " ")
    assert not list(tmp_path.iterdir())


def test_an_edited_entry_is_not_overwritten(folder):
    paths = leaderboards.write(folder)
    paths[0].unlink()
    paths[-1].write_text("edited")
    with pytest.raises(SystemExit, match="has other contents"):
        leaderboards.main(["leaderboards", str(folder)])
    assert paths[-1].read_text() == "edited"
    assert not paths[0].exists()
