"""What the tests share: sample data, and the command to compare with."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import upsamp

PROJECT = Path(__file__).parents[2]
FIXTURES = PROJECT / "fixtures"
DTYPES = ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def noise(shape: tuple[int, ...], dtype: str = "f4") -> np.ndarray:
    values = np.random.default_rng(0).random(shape)
    return values < 0.5 if dtype == "bool" else (values * 120).astype(dtype)


def blocks(shape: tuple[int, ...], dtype: str = "u1") -> np.ndarray:
    """A label map of five classes."""
    return (sum(index // 6 for index in np.indices(shape)) * 2 % 5).astype(dtype)


def flags(keywords: dict[str, Any]) -> list[str]:
    def flag(name: str, value: Any) -> str:
        separator = "x" if name in ("scale", "size", "spacing", "canvas") else ","
        text = separator.join(map(str, value)) if isinstance(value, tuple) else value
        return f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}")

    return [flag(name, value) for name, value in keywords.items()]


def command(*words: object, **keywords: Any) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-m", "upsamp", *map(str, words), *flags(keywords)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def by_command(folder: Path, x: np.ndarray, **keywords: Any) -> np.ndarray:
    np.save(folder / "x.npy", x)
    command("resize", folder / "x.npy", folder / "y.npy", force=True, **keywords)
    return np.load(folder / "y.npy")


def assert_same(found: np.ndarray, expected: np.ndarray) -> None:
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(found, expected)
    assert found.tobytes() == expected.tobytes()


@contextmanager
def unwarned() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", upsamp.UpsampWarning)
        yield
