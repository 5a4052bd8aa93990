"""The README's table and plot are those that the benchmarks write."""

import pytest

from tests.manual import ROOT
from tools.bench import headline

README = (ROOT / "README.md").read_text(encoding="utf-8")


def linear_results(**changes):
    ratios = {1: 1.0, 128: 4.0, 129: 100.0, 513: 0.5}
    records = [{"method": "graph", "m": m, "cublas / ours": each} for m, each in ratios.items()]
    records += [{"method": "eager", "m": 1, "cublas / ours": 100.0}]
    run = {"benchmark": "linear", "device": "NVIDIA H100", "flags": ["json"], "is_complete": True}
    return run | {"records": records} | changes


def test_each_line_has_a_source_and_a_bar():
    lines, plot = headline.read(README), (ROOT / "docs/headline.svg").read_text(encoding="utf-8")
    assert [line.job for line in lines] == list(headline.SOURCES)
    for line in lines:
        assert f">{line.job.replace('`', '')}<" in plot
        assert f">{headline.show(line.ratio)}× {line.peer}<" in plot


def test_results_change_only_their_own_lines():
    updated = headline.update(README, linear_results())
    changed = [line for line in headline.read(updated) if line not in headline.read(README)]
    assert [(line.peer, line.ratio) for line in changed] == [("cuBLAS", 2.0), ("cuBLAS", 0.5)]
    assert len(set(updated.splitlines()) - set(README.splitlines())) == 2


def test_a_line_names_its_card():
    assert "| cuBLAS | 2.0× | H200 |" in headline.update(
        README, linear_results(device="NVIDIA H200")
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"benchmark": "layer"}, "one of linear"),
        ({"device": "NVIDIA GH200"}, "got NVIDIA GH200"),
        ({"flags": ["between", "json"]}, "--between"),
        ({"is_complete": False}, "cut short"),
        ({"records": [{"method": "graph", "m": 1}]}, "lacks"),
    ],
)
def test_another_kind_of_run_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        headline.update(README, linear_results(**changes))
