"""Our FlashInfer functions beside the real ones, where FlashInfer is installed."""

import inspect

import pytest
import torch
from scipy import stats

from sortilege.integrations import flashinfer as ours
from tests.cases import DTYPES, FLASHINFER_CALLS

pytestmark = pytest.mark.gpu


@pytest.fixture
def theirs():
    return pytest.importorskip("flashinfer.sampling")


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures(theirs, name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert described(ours) == described(theirs)


@pytest.mark.parametrize(("name", "arguments", "_"), FLASHINFER_CALLS)
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("vocabulary", [300, 151_936])
def test_draws_have_one_distribution(theirs, name, arguments, _, index_dtype, vocabulary):
    logits = torch.full((2, vocabulary), -30.0, device="cuda")
    logits[:, torch.randperm(vocabulary)[:40]] = torch.randn(2, 40, device="cuda") / 2
    rows = logits if "logits" in name else logits.softmax(-1)
    # The second row has other settings.
    arguments = {
        key: value if isinstance(value, str) else torch.tensor([value, value * 2], device="cuda")
        for key, value in arguments.items()
    }
    indices = torch.arange(40_000, dtype=index_dtype, device="cuda") % 2
    draws = [getattr(module, name)(rows, **arguments, indices=indices) for module in (ours, theirs)]
    assert draws[0].dtype == draws[1].dtype
    assert (
        getattr(ours, name)(rows, **arguments).dtype
        == getattr(theirs, name)(rows, **arguments).dtype
    )
    for row in range(2):
        counts = torch.stack([tokens[row::2].bincount(minlength=vocabulary) for tokens in draws])
        assert (counts[0] > 0).equal(counts[1] > 0)
        assert stats.chi2_contingency(counts[:, counts[0] > 0].cpu()).pvalue > 1e-6


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("top_k_mask_logits", [1, 7, 60, 30_000]),
        ("top_k_renorm_probs", [1, 7, 60, 30_000]),
        ("top_p_renorm_probs", [0.05, 0.3, 0.9, 1.0]),
    ],
)
def test_filtered_rows_agree(theirs, name, settings, dtype):
    # Distinct in every dtype, since ties are settled differently.
    probs = torch.zeros(4, 30_000, device="cuda")
    probs[:, torch.randperm(30_000)[:100]] = (0.05 * torch.arange(100.0, device="cuda")).softmax(0)
    for setting in [torch.tensor(settings, device="cuda"), settings[1]]:
        results = [getattr(module, name)(probs.to(dtype), setting) for module in (ours, theirs)]
        torch.testing.assert_close(*results, rtol=torch.finfo(dtype).eps + 1e-5, atol=0)


def test_a_row_with_no_mass_gets_the_same_answer(theirs):
    probs = torch.tensor([[0.0, 0, 0, 0], [0, 0, 1, 0]], device="cuda")
    results = [module.sampling_from_probs(probs, return_valid=True) for module in (ours, theirs)]
    torch.testing.assert_close(*results)


def test_flashinfer_keeps_all_that_tie_at_k(theirs):
    probs = torch.tensor([[0.4, 0.2, 0.2, 0.2]], device="cuda")
    indices = torch.zeros(1000, dtype=torch.int32, device="cuda")
    for module, kept in [(ours, [0, 1]), (theirs, [0, 1, 2, 3])]:
        assert module.top_k_sampling_from_probs(probs, 2, indices).unique().tolist() == kept
        assert module.top_k_renorm_probs(probs, 2)[0].nonzero().flatten().tolist() == kept
