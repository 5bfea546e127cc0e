"""The examples in the manual."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import upsamp
from support import FIXTURES, PROJECT, blocks, noise


def examples(page: Path) -> list[str]:
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


PAGES = [page for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))] if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(tmp_path: Path, page: Path) -> None:
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    (tmp_path / "examples.py").write_text("\n".join(examples(page)), encoding="utf-8")
    subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, timeout=600, check=True)


@pytest.mark.parametrize("depth_step", [1.5, 5.0])
def test_the_resampling_of_nnunet_is_scipys(depth_step: float) -> None:
    names = {"np": np, "upsamp": upsamp}
    exec(next(code for code in examples(PROJECT / "docs/python.md") if "def resample" in code), names)  # noqa: S102
    resample, x = names["resample"], noise((1, 24, 40, 40), "f8")
    assert callable(resample)
    found = resample(x, (depth_step, 1.0, 1.0), (depth_step / 1.25, 0.8, 0.8), "bspline")[0]

    def zoom(array: np.ndarray, order: int, factor: float | tuple[float, ...] = 1.25) -> np.ndarray:
        return ndimage.zoom(array, factor, order=order, mode="nearest", grid_mode=True)

    # nnU-Net resizes each thick slice, and then takes the nearest. Output 2 of every 5 lies on a tie.
    expected = zoom(x[0], 3) if depth_step < 3 else zoom(np.stack([zoom(plane, 3) for plane in x[0]]), 0, (1.25, 1, 1))
    inner = np.ix_([n for n in range(10, 20) if n % 5 != 2], range(10, 40), range(10, 40))
    np.testing.assert_allclose(found[inner], expected[inner], atol=0.01)
    mask = blocks(x.shape)
    assert set(np.unique(resample(mask, (depth_step, 1.0, 1.0), (1.2, 0.8, 0.8), "label"))) == set(np.unique(mask))
