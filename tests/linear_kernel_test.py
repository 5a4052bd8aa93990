"""The linear kernel itself: every tiling and every batch gives the same bits."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sortilege as sl
from sortilege import _kernels
from tests.linear_cases import (
    ACTIVATIONS,
    SHORT_DTYPES,
    assert_rounded,
    exact_gated,
    exact_linear,
    operands,
    same_bits,
)
from tools.bench.memory import peak_bytes

pytestmark = pytest.mark.gpu

CLUSTERS = [(1, 1), (2, 1), (1, 2), (3, 1), (1, 3), (2, 2), (4, 1), (1, 4)]


def most_left_rows(width):
    return 192 if width <= 160 else 128


def launch(tiling, x, weight, bias=None, residual=None, dtype=None, gate=0):
    """Checks that nothing around the output is written."""
    shape = (len(x), len(weight) // (2 if gate else 1))
    guarded = x.new_full((shape[0] + 16, shape[1]), torch.nan, dtype=dtype)
    out = guarded[8:-8]
    if residual is not None:
        residual = out.copy_(residual)  # In place, so an element that is written twice shows.
    assert _kernels.run_linear(x, weight, bias, residual, out, gate, tiling)
    assert guarded[:8].isnan().all()
    assert guarded[-8:].isnan().all()
    return out


def check_tiling(tiling, shape, dtype=torch.bfloat16):
    """Every kind of output, against float64 and against the bits of the tiling that is chosen."""
    x, weight, bias, residual = operands(*shape, "cuda", dtype)
    for addends in [(None, None), (bias, residual), (bias, residual.float())]:
        out_dtype = dtype if addends[1] is None else addends[1].dtype
        result = launch(tiling, x, weight, *addends, out_dtype)
        assert_rounded(result, exact_linear(x, weight, *addends))
        chosen = sl.linear(x, weight, addends[0], residual=addends[1], out_dtype=out_dtype)
        assert same_bits(result, chosen)
    if len(weight) % 16 == 0 and tiling[1 if tiling[0] else 2] % 16 == 0:
        for gate, activation in enumerate(ACTIVATIONS, 1):
            result = launch(tiling, x, weight, gate=gate)
            assert_rounded(result, exact_gated(x, weight, activation))
            assert same_bits(result, sl.gated_linear(x, weight, activation=activation))


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
@pytest.mark.parametrize("weight_is_left", [False, True])
@pytest.mark.parametrize("width", range(8, 257, 8))
def test_every_kernel(width, weight_is_left, dtype):
    # Three tiles for some blocks, and a last tile on each side that has to move back.
    height = most_left_rows(width)
    left, right = height * 31 + 16, width * 9 + 16 - width % 16
    shape = (right, left, 704) if weight_is_left else (left, right, 704)
    check_tiling((weight_is_left, height, width, 1, 1), shape, dtype)


@settings(max_examples=150)
@given(
    weight_is_left=st.booleans(),
    rows=st.tuples(st.integers(1, 192), st.integers(1, 256)),
    cluster=st.sampled_from(CLUSTERS),
    tokens=st.integers(1, 1500),
    features=st.integers(1, 1500) | st.integers(1, 100).map(lambda runs: 16 * runs),
    depth=st.integers(1, 200).map(lambda vectors: 8 * vectors) | st.sampled_from([64, 576, 2048]),
)
def test_any_tiling(weight_is_left, rows, cluster, tokens, features, depth):
    rows = min(rows[0], most_left_rows(rows[1])), rows[1]
    rows = [n + -n % 8 if (i == 0) == weight_is_left else n for i, n in enumerate(rows)]
    check_tiling((weight_is_left, *rows, *cluster), (tokens, features, depth))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("tiling", "shape"),
    [
        pytest.param((True, 16, 1, 1, 1), (1, 48, 64), id="one_stage"),
        pytest.param((True, 32, 3, 1, 1), (3, 40, 9 * 64), id="short_last_stage"),
        pytest.param((False, 64, 16, 1, 1), (70, 32, 200), id="short_last_slice"),
        pytest.param((False, 128, 256, 1, 1), (130, 272, 512), id="ring_wraps"),
        pytest.param((False, 72, 80, 2, 2), (150, 176, 1024), id="multicast_with_idle_tiles"),
        pytest.param((True, 144, 2, 1, 1), (600, 144, 64), id="storers"),
        pytest.param((False, 192, 112, 1, 1), (192, 14_912, 192), id="shared_tray"),
        pytest.param((False, 2, 8, 1, 1), (150, 11, 64), id="storers_by_element"),
        pytest.param((False, 1, 8, 1, 2), (4099, 16, 64), id="several_panels"),
    ],
)
def test_each_rare_branch(tiling, shape):
    check_tiling(tiling, shape)


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
@pytest.mark.parametrize(
    ("tiling", "shape"),
    [((False, 192, 112, 1, 2), (190, 45_008, 704)), ((True, 128, 224, 2, 1), (222, 45_008, 704))],
)
def test_a_tray_is_shared_for_several_tiles(tiling, shape, dtype):
    check_tiling(tiling, shape, dtype)


BATCHES = [1, 2, 4, 7, 16, 17, 33, 48, 64, 65, 93, 128, 129, 172, 200, 256, 289, 492, 972, 2053]


@pytest.mark.parametrize("dtype", SHORT_DTYPES)
@pytest.mark.parametrize(
    ("features", "depth"), [(5120, 2048), (4096, 14_336), (128, 2048), (28_672, 512), (1002, 1001)]
)
def test_a_row_has_the_same_bits_in_any_batch(features, depth, dtype):
    x, weight, bias, residual = operands(8192, features, depth, "cuda", dtype)
    for layer in [
        lambda rows: sl.linear(x[rows], weight),
        lambda rows: sl.linear(x[rows], weight, bias, residual=residual[rows]),
        lambda rows: sl.linear(x[rows], weight, out_dtype=torch.float32),
        lambda rows: sl.gated_linear(x[rows], weight),
    ]:
        whole = layer(slice(None))
        for size in BATCHES:
            for rows in [slice(0, size), slice(3 * size + 1, 4 * size)]:
                assert same_bits(layer(rows), whole[rows]), rows
        assert same_bits(torch.stack([layer(row) for row in range(260)]), whole[:260])


@pytest.mark.parametrize("depth", [8, 64, 320])
def test_signed_zeros_and_subnormals_are_invariant_too(depth):
    x, weight, bias, _ = operands(64, 64, depth, "cuda")
    x[:16], weight[:16], bias[:] = -0.0, 1, -0.0
    x[16:] *= 2.0**-70
    weight[16:] *= 2.0 ** -torch.arange(50, 98, device="cuda")[:, None]
    tilings = [(True, 8, 8, 1, 1), (False, 64, 64, 1, 1), (False, 128, 256, 1, 1)]
    tall = weight.repeat(4, 1)
    for addend in [None, bias.repeat(4)]:
        first, *others = (launch(each, x, tall, addend, dtype=torch.float32) for each in tilings)
        assert all(same_bits(first, other) for other in others)


def test_aligned_inputs_need_no_memory_but_the_result():
    x, weight, bias, residual = operands(64, 4096, 4096, "cuda")
    peak = peak_bytes(lambda: sl.linear(x, weight[:, :], bias, residual=residual))
    assert peak == residual.nbytes


def test_the_binding_refuses_what_would_reach_outside_a_tensor():
    x, weight, bias, out = operands(4, 16, 64, "cuda")
    for arguments in [
        (x[:, :32], weight, None, None, out, 0),
        (x, weight.half(), None, None, out, 0),
        (x, weight[None], None, None, out, 0),
        (x, weight, bias[1:], None, out, 0),
        (x, weight, None, out[1:], out, 0),
        (x, weight, None, None, out[1:], 0),
        (x, weight, None, None, None, 0),
        (x, weight[:8], None, None, out[:, :4], 1),
    ]:
        with pytest.raises(ValueError, match="the kernel expects"):
            _kernels.run_linear(*arguments, None)
    uneven = x.view(2, 2, -1).transpose(0, 1)
    assert not _kernels.run_linear(uneven, weight, None, None, out, 0, None)


@pytest.mark.sanitize
@pytest.mark.parametrize("depth", [1, 7, 8, 9, 32, 33, 2049])
@pytest.mark.parametrize("tokens", [1, 3, 300])
def test_a_copy_is_written_whole_and_nothing_else(tokens, depth):
    x, weight, _, _ = operands(tokens, 33, depth, "cuda")
    weight = weight.t().contiguous().t()
    padded = depth + -depth % _kernels.ROW_ALIGNMENT
    memory = x.new_full((tokens + 33 + 3, padded), torch.nan)
    x_copy, weight_copy = memory[1 : tokens + 1], memory[tokens + 2 : -1]
    _kernels.align_factors(x, weight, x_copy, weight_copy)
    assert torch.equal(x_copy[:, :depth], x)
    assert torch.equal(weight_copy[:, :depth], weight)
    assert memory[[0, tokens + 1, -1]].isnan().all()


def test_the_binding_refuses_a_copy_that_does_not_fit():
    x, weight, _, _ = operands(4, 16, 63, "cuda")
    room = x.new_empty(4, 72)
    for copy in [room, room[:, :64], x.new_empty(3, 64), x.clone(), x.new_empty(4, 64).float()]:
        with pytest.raises(ValueError, match="the kernel expects"):
            _kernels.align_factors(x, weight, copy, x.new_empty(16, 64))


@pytest.mark.sanitize
@pytest.mark.parametrize("shifted", [{"x"}, {"weight"}, {"x", "weight"}])
def test_a_factor_that_is_copied_gives_the_same_bits(shifted):
    x, weight, _, _ = operands(5, 33, 73, "cuda")
    views = {"x": x[:, 1:], "weight": weight[:, 1:]}
    aligned = {name: view.clone() for name, view in views.items()}
    mixed = {name: (views if name in shifted else aligned)[name] for name in views}
    assert torch.equal(sl.linear(**mixed), sl.linear(**aligned))
