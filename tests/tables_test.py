"""The benchmarks write the main tables of docs/benchmarks.md."""

import re

import pytest

from tests.manual import ROOT
from tools.bench import tables
from tools.bench.table_layouts import TABLES

PAGE = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")


def new_lines(benchmark, *records):
    """Those with a figure."""
    results = {"benchmark": benchmark, "device": "NVIDIA H200"}
    results["records"] = [{"method": "graph"} | each for each in records]
    lines = tables.update(PAGE, TABLES, results).splitlines()
    return [line for line in lines if line not in PAGE and re.search(r"\d\.\d", line)]


def labels(page):
    page = re.sub(r" \(H[12]00\)", "", page)
    return [line.split("|")[1] if line.startswith("|") else line for line in page.splitlines()]


def test_the_page_has_each_table_as_it_is_laid_out():
    assert re.findall(r"<!-- table: (.+) -->", PAGE) == list(TABLES)
    for table in TABLES.values():
        results = {"benchmark": table.benchmark, "device": "NVIDIA H200", "records": []}
        corner, columns = table.write(results).splitlines()[0].split(" (H200) ")
        assert re.search(rf"{re.escape(corner)} \(H[12]00\) {re.escape(columns)}\n", PAGE)
        assert labels(tables.update(PAGE, TABLES, results)) == labels(PAGE)


def test_a_record_lands_in_its_cell_and_a_miss_is_bold():
    record = {"data": "bits", "length": 10**8, "ours": 1234.4, "cub": 2000, "cub / ours": 1.62}
    record |= {"target": 2.3, "met": False}
    assert new_lines("sort", record | {"method": "eager", "ours": 1}, record) == [
        "| *Target* |  |  |  | *2.3×* |",
        "| `bits` |  |  |  | **1,234 (1.62×)** |",
    ]


def test_only_the_task_that_missed_is_bold():
    record = {"kind": "p", "batch": 1, "read": 1, "copy": 2, "sample": 3, "target": 4}
    record |= {"sample_with_logprobs": 5, "logprobs": 6, "filter_logits": 7}
    record |= {"peer / sample": 3, "peer / logprobs": 2, "missed": "sample_with_logprobs"}
    cells = [line.split(" | ")[1] for line in new_lines("logits", record)]
    assert cells == ["1.0", "3.0 / 4.0", "9.0 (3.0×)", "**5.0** / 6.0", "12.0", "2.0", "7.0"]
    filtering = new_lines("logits", record | {"peer / filter_logits": 2})[-1]
    assert filtering.startswith("| `p` | 7.0 (2.0×) |")


def test_only_the_peer_that_was_missed_is_bold():
    record = {"dtype": "32-bit", "shape": "1e5", "op": "sort", "met": False, "missed": "cub"}
    record |= {"ours": 2, "torch / ours": 3, "cub": 1, "cub / ours": 0.5}
    cells = [line.split(" | ")[1] for line in new_lines("stable_sort", record)]
    assert cells == ["2.0 (3.00×)", "**1.0 (0.50×)**"]


def test_a_column_for_several_batches_names_its_own():
    records = [{"n": 128, "k": 2048, "m": m, "ours": 3, "cublas / ours": 2} for m in [1, 16_294]]
    assert new_lines("linear", *records) == [
        "| 128 × 2048 | 3.0 (2.00×) |  |  |  |  | 16,294: 3.0 (2.00×) |"
    ]


def test_a_run_without_a_peer_is_refused():
    record = {"dtype": "32-bit", "shape": "1x151936", "op": "top8", "ours": 1, "torch / ours": 2}
    with pytest.raises(ValueError, match="lacks 'flashinfer'"):
        new_lines("stable_sort", record)
