"""`resize` and `grad` on bare arrays: the command's results, whatever the type and the strides."""

import tracemalloc
from collections.abc import Iterator
from fractions import Fraction
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import upsamp
from support import DTYPES, assert_same, blocks, by_command, command, noise, unwarned


def with_nan(x: np.ndarray) -> np.ndarray:
    x.flat[::37] = np.nan
    return x


CASES: list[tuple[np.ndarray, dict[str, Any]]] = [
    (noise((40,)), {"scale": 2.5}),
    (noise((30, 41, 3), "u1"), {"size": (17, 23)}),
    (noise((30, 41, 3), "u1"), {"short_side": 20, "canvas": 16, "mode": "cubic", "antialias": True}),
    (noise((30, 41, 3), "u1"), {"long_side": 50, "canvas": 50, "fill": 114}),
    (noise((3, 30, 41), "u2"), {"width": 60, "mode": "lanczos", "edge": "reflect"}),
    (noise((2, 3, 9, 11)), {"scale": (2, 3), "mode": "bicubic", "align_corners": True}),
    (noise((2, 3, 9, 11)), {"scale": 1.7, "recompute_scale": True, "mode": "linear", "clamp": (20, 90.5)}),
    (noise((2, 3, 9, 11)), {"size": 14, "cover": True, "dtype": "u8", "range": "auto"}),
    (noise((2, 3, 9, 11), "u1"), {"size": 14, "dtype": "f32"}),
    (noise((2, 3, 9, 11), "i4"), {"size": 14, "dtype": "f32", "mode": "nearest"}),
    (noise((2, 9, 11, 3)), {"scale": Fraction(1, 3), "mode": "box", "layout": "nhwc"}),
    (noise((6, 2, 9, 11)), {"scale": 1.5, "mode": "bspline", "layout": "zcyx"}),
    (noise((7, 8, 9), "i2"), {"size": (9, 5, 12), "mode": ("nearest", "cubic", "cubic"), "nodata": 7}),
    (noise((1, 5, 7, 8, 9)), {"scale": 2, "argmax": True}),
    (with_nan(noise((20, 30))), {"scale": 1.5}),
    (with_nan(noise((20, 30))), {"scale": 1.5, "mode": "cubic", "skip_nan": True}),
    (with_nan(noise((20, 30))), {"scale": 1.5, "mode": "linear"}),
    (blocks((20, 24, 28)), {"scale": (1.5, 1.5, 0.7)}),
    (blocks((40, 50), "i8"), {"scale": 0.6, "mode": "label", "canvas": 40}),
    (noise((0, 3, 5, 6)), {"scale": 2}),
    # These are cut into bands, and read in slabs where they are transposed.
    (noise((70, 120, 110)), {"scale": (0.7, 1.2, 0.9)}),
    (blocks((70, 120, 110), "i2"), {"scale": (0.7, 1.2, 0.9)}),
    (noise((500, 700, 3), "u1"), {"scale": 1.3, "dtype": "f32"}),
]


def in_order(x: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))


def stored_otherwise(x: np.ndarray) -> Iterator[np.ndarray]:
    """Arrays that are equal to `x`."""
    orders = list(permutations(range(x.ndim)))
    yield from (in_order(x, order) for order in orders[:: max(len(orders) // 24, 1)])
    yield np.flip(np.flip(x).copy())
    yield np.repeat(x, 2, axis=-1)[..., ::2]
    yield x.astype(x.dtype.newbyteorder(">"))
    unaligned = np.zeros(x.nbytes + 1, "u1")[1:].view(x.dtype).reshape(x.shape)
    unaligned[...] = x
    yield unaligned


@pytest.mark.parametrize(("x", "keywords"), CASES)
def test_any_strides_give_the_commands_bits(tmp_path: Path, x: np.ndarray, keywords: dict[str, Any]) -> None:
    expected = by_command(tmp_path, x, **keywords)
    with unwarned():
        for stored in stored_otherwise(x):
            assert_same(upsamp.resize(stored, **keywords), expected)
        for out in stored_otherwise(np.ones_like(expected)):
            assert upsamp.resize(x, out=out, **keywords) is out
            assert_same(out.astype(expected.dtype), expected)
        for threads in (1, 3):
            assert_same(upsamp.resize(x, threads=threads, **keywords), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_gives_the_commands_bits(tmp_path: Path, dtype: str) -> None:
    x = noise((2, 21, 17), dtype)
    with unwarned():
        for mode in ("auto", "cubic"):
            expected = by_command(tmp_path, x, scale=1.5, mode=mode)
            for stored in (x, np.asfortranarray(x)):
                assert_same(upsamp.resize(stored, scale=1.5, mode=mode), expected)


def test_values_are_those_of_the_formula() -> None:
    assert upsamp.resize([[0.5, 4.5]], scale=(1, 2), mode="linear").tolist() == [[0.5, 1.5, 3.5, 4.5]]
    assert upsamp.grad((1, 2), [[1, 0, 0, 2]], scale=(1, 2)).tolist() == [[1, 2]]


def test_any_byte_but_zero_is_true_and_a_broadcast_array_is_read() -> None:
    odd = np.array([[0, 2], [255, 1]], "u1").view(bool)
    assert upsamp.resize(odd, scale=1, mode="nearest").view("u1").tolist() == [[0, 1], [1, 1]]
    repeated = np.broadcast_to(noise((7,)), (2, 3, 5, 7))
    assert_same(upsamp.resize(repeated, scale=2), upsamp.resize(repeated.copy(), scale=2))


def test_a_kept_plan_does_not_keep_the_verdict(tmp_path: Path) -> None:
    arrays = [noise((30, 36), "u1"), blocks((30, 36))]
    expected = [by_command(tmp_path, x, scale=1.5) for x in arrays]
    assert set(np.unique(expected[1])) == set(np.unique(arrays[1]))
    for which in (0, 0, 1, 1, 0):
        assert_same(upsamp.resize(arrays[which], scale=1.5), expected[which])


def test_a_kept_plan_does_not_keep_the_range() -> None:
    x = np.array([[0.5, 2.0, 4.5]], "f4")
    for gain in (1, 2):
        assert upsamp.resize(x * gain, scale=1, dtype="u8", range="auto").tolist() == [[0, 96, 255]]
    assert upsamp.resize(x, scale=1, dtype="u8").tolist() == [[0, 2, 4]]
    with pytest.raises(ValueError, match="cannot hold"):
        upsamp.resize(x * 100, scale=1, dtype="u8")


@pytest.mark.parametrize(
    ("shape", "expected"), [((10, 12, 3), (20, 24, 3)), ((4, 10, 12), (4, 20, 24)), ((10, 2, 1), (20, 4, 1))]
)
def test_three_axes_are_a_picture_if_one_end_is_short(shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    assert upsamp.resize(noise(shape), scale=2).shape == expected
    assert upsamp.resize(noise(shape), scale=(2, 2, 2)).shape == tuple(2 * length for length in shape)


@pytest.mark.parametrize("shape", [(5, 6, 7), (3, 10, 4)])
def test_three_axes_in_doubt_need_a_layout(shape: tuple[int, ...]) -> None:
    with pytest.raises(ValueError, match='layout="chw"'):
        upsamp.resize(noise(shape), scale=2)


def test_channels_stay_on_their_side_in_memory() -> None:
    x = noise((2, 3, 8, 9))
    assert upsamp.resize(in_order(x, (0, 2, 3, 1)), scale=2).transpose(0, 2, 3, 1).flags.c_contiguous
    assert upsamp.resize(x, scale=2).flags.c_contiguous
    assert upsamp.resize(np.asfortranarray(x), scale=2).flags.c_contiguous


def test_numpy_copies_nothing_but_the_result() -> None:
    x = noise((2, 3, 200, 300))
    for stored in (x, np.asfortranarray(x), in_order(x, (0, 2, 3, 1))):
        tracemalloc.start()
        y = upsamp.resize(stored, scale=0.25)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert y.nbytes <= peak < x.nbytes / 4


def test_out_may_overlap_the_input() -> None:
    whole = noise((60, 80))
    expected = upsamp.resize(whole[:30].copy(), scale=(2, 1))
    assert_same(upsamp.resize(whole[:30], scale=(2, 1), out=whole), expected)


def test_numbers_may_come_in_any_container() -> None:
    x = noise((12, 18))
    expected = upsamp.resize(x, size=(4, 6))
    spellings: list[dict[str, Any]] = [
        {"size": [4, 6], "cover": False, "scale": None},
        {"size": np.array([4, 6]), "dtype": np.float32},
        {"size": (np.int64(4), np.uint8(6)), "dtype": x.dtype, "antialias": np.False_},
        {"size": "4x6", "dtype": "float32"},
        {"scale": Fraction(1, 3)},
        {"like": np.empty((4, 6))},
    ]
    for keywords in spellings:
        assert_same(upsamp.resize(x, **keywords), expected)


@pytest.mark.parametrize(
    ("shape", "dtype", "keywords"),
    [
        ((2, 3, 9, 11), "f4", {"scale": 2, "mode": "cubic"}),
        ((19, 21, 3), "f8", {"size": (7, 9), "mode": "linear", "antialias": True}),
        ((19, 21, 3), "f2", {"scale": 1.5, "canvas": 30}),
        ((6, 7, 8), "i2", {"scale": (2, 1.5, 0.5), "mode": "bspline"}),
    ],
)
def test_grad_is_the_commands_and_the_transpose_of_resize(
    tmp_path: Path, shape: tuple[int, ...], dtype: str, keywords: dict[str, Any]
) -> None:
    x = noise(shape, "f8")
    y = upsamp.resize(x, **keywords)
    dy = noise(y.shape, dtype)
    np.save(tmp_path / "dy.npy", dy)
    command("grad", "x".join(map(str, shape)), tmp_path / "dx.npy", grad_output=tmp_path / "dy.npy", **keywords)
    for stored in stored_otherwise(dy):
        assert_same(upsamp.grad(shape, stored, **keywords), np.load(tmp_path / "dx.npy"))
    assert np.vdot(x, upsamp.grad(x, dy, **keywords)) == pytest.approx(np.vdot(y, dy), rel=1e-12)
    of_ones = upsamp.grad(shape, np.ones(y.shape), **keywords)
    np.testing.assert_allclose(upsamp.grad(shape, check=True, **keywords), of_ones, rtol=1e-5)
