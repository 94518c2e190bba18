import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hogwild.fused import bfloat16, fixed_point
from hogwild.fused.matmul import LANES, add_outer_products, padded, product, transpose
from hogwild_envs.sim.lanes import aligned_zeros


def matrix(random, rows, columns, spare_rows=0):
    result = aligned_zeros(rows + spare_rows, padded(columns))
    result[:rows, :columns] = random.normal(size=(rows, columns))
    return result


@given(st.integers(1, 21), st.integers(1, 40), st.integers(1, 50))
def test_products_match_numpy(rows, inner, columns):
    random = np.random.default_rng([rows, inner, columns])
    a, d = matrix(random, rows, inner), matrix(random, rows, columns)
    b = matrix(random, -(-inner // 4) * 4 + 1, columns)
    out = matrix(random, rows, columns, spare_rows=1)
    product(a, b, out, rows, inner, columns)
    np.testing.assert_allclose(out[:rows], a[:, :inner] @ b[:inner] + b[-1], atol=1e-4)
    assert not out[rows].any()

    total = b.copy()
    add_outer_products(a, d, total, rows, inner, columns)
    np.testing.assert_allclose(total[:inner], b[:inner] + a[:, :inner].T @ d, atol=1e-4)
    np.testing.assert_allclose(total[-1], b[-1] + d.sum(0), atol=1e-4)

    turned = aligned_zeros(inner, rows)
    transpose(a, turned, rows, inner)
    np.testing.assert_array_equal(turned, a[:, :inner].T)


def rounded(values):
    return torch.from_numpy(values).bfloat16().float().numpy()


@given(st.sampled_from([8, 24]), st.integers(1, 100), st.integers(1, 50))
def test_bfloat16_products_match_those_of_rounded_factors(rows, inner, columns):
    pairs = aligned_zeros(rows, padded(inner)), aligned_zeros(max(rows, inner), LANES)
    check_rounded(bfloat16.dot_product, bfloat16.add_dot_outer_products, rows, inner, columns, pairs)


@pytest.mark.skipif(not bfloat16.request_amx(), reason="needs Intel's AMX")
@given(st.sampled_from([16, 48, 64]), st.integers(1, 100), st.integers(1, 150))
def test_amx_products_match_those_of_rounded_factors(rows, inner, columns):
    pairs = bfloat16.room_for_factors(rows, max(inner, columns))
    for room in pairs:
        room.fill(np.nan)  # what an earlier product left there must not count
    check_rounded(bfloat16.tiled_product, bfloat16.add_tiled_outer_products, rows, inner, columns, pairs)


def test_products_stay_in_float32_if_the_system_refuses_the_matrix_unit(monkeypatch):
    monkeypatch.setattr(bfloat16, "HAS_AMX", True)
    monkeypatch.setattr(bfloat16, "request_amx", lambda: False)
    assert len(bfloat16.room_for_factors(64, 192)[0]) == 0


def check_rounded(rounded_product, add_rounded_outer_products, rows, inner, columns, pairs):
    random = np.random.default_rng([rows, inner, columns])
    a, d = matrix(random, rows, inner), matrix(random, rows, columns)
    b = matrix(random, -(-inner // LANES) * LANES + 1, columns)
    for factor in (a, b, d):
        factor.view(np.uint32)[factor != 0] |= 1  # torch breaks ties another way
    out = matrix(random, rows, columns, spare_rows=1)
    rounded_product(a, b, out, rows, inner, columns, pairs)
    np.testing.assert_allclose(out[:rows], rounded(a[:, :inner]) @ rounded(b[:inner]) + b[-1], atol=1e-4)
    assert not out[rows].any()

    total = b.copy()
    add_rounded_outer_products(a, d, total, rows, inner, columns, pairs)
    np.testing.assert_allclose(total[:inner], b[:inner] + rounded(a[:, :inner]).T @ rounded(d), atol=1e-4)
    np.testing.assert_allclose(total[-1], b[-1] + d.sum(0), atol=1e-4)


@given(st.integers(1, 6), st.integers(1, 70), st.integers(1, 50))
def test_fixed_point_products_are_near_the_exact_ones_in_any_units(fours, inner, columns):
    random, rows = np.random.default_rng([fours, inner, columns]), 4 * fours
    a, d = matrix(random, rows, inner), matrix(random, rows, columns)
    b = matrix(random, inner, columns, spare_rows=-inner % LANES + fixed_point.extra_rows(inner) + 1)
    b[-1, :columns] = random.normal(size=columns)
    fixed_point.round_weights(b, inner, columns)
    room, out = fixed_point.room_for_factors(rows, max(inner, columns)), aligned_zeros(rows, padded(columns))
    row_units = 10.0 ** random.integers(0, 7, (rows, 1))
    fixed_point.fixed_product((a * row_units).astype(np.float32), b, out, rows, inner, columns, room)
    np.testing.assert_allclose((out - b[-1]) / row_units, a[:, :inner] @ b[:inner], atol=0.015)

    units, total = 10.0 ** random.integers(-6, 7, a.shape[1]), np.zeros_like(b)
    fixed_point.add_fixed_outer_products((a * units).astype(np.float32), d, total, rows, inner, columns, room)
    np.testing.assert_allclose(total[:inner] / units[:inner, None], a[:, :inner].T @ d, atol=0.005)
    np.testing.assert_allclose(total[-1], d.sum(0), atol=1e-4)


@pytest.mark.parametrize("terms", [4, 64, fixed_point.MOST_TERMS])
@pytest.mark.parametrize("value", [0.0, 3.0, np.nan])
def test_fixed_point_sums_of_the_largest_factors_do_not_overflow_and_keep_nan(terms, value):
    a, b = aligned_zeros(terms, padded(terms)), aligned_zeros(2 * terms + LANES, LANES)
    a[:, :terms], b[:terms] = value, -2
    fixed_point.round_weights(b, terms, LANES)
    room, out = fixed_point.room_for_factors(terms, terms), aligned_zeros(terms, LANES)
    total = np.zeros_like(b)
    fixed_point.fixed_product(a, b, out, terms, terms, LANES, room)
    fixed_point.add_fixed_outer_products(a, b, total, terms, terms, LANES, room)
    np.testing.assert_allclose([out, total[:terms]], -2 * value * terms, rtol=2e-3)
