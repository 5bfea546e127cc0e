"""Compares upsamp with PyTorch and its autograd on random shapes, scales, modes and layouts.

usage: python tests/peers/sweep.py UPSAMP [COUNT]
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "fixtures"))
from torch_cases import cases


def error(found, expected, scale):
    """As a share of the tolerance."""
    assert found.shape == expected.shape, (found.shape, expected.shape)
    if found.dtype.kind == "f":
        tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-11}[found.itemsize] * scale
    else:
        expected, tolerance = expected.clip(np.iinfo(found.dtype).min, np.iinfo(found.dtype).max), 0.55 + 1e-12 * scale
    return np.abs(found - expected).max() / tolerance


def main():
    upsamp, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 2000
    worst, failures = 0.0, 0
    with tempfile.TemporaryDirectory() as folder:
        x, y, g = (f"{folder}/{name}.npy" for name in "xyg")
        for case in itertools.islice(cases(seed=1, longest=300), count):
            np.save(x, case.input)
            np.save(g, case.grad_output)
            subprocess.run([upsamp, "resize", x, y, "-qf", *case.flags], check=True)
            assert np.load(y).dtype == case.input.dtype.newbyteorder("=")
            forward = error(np.load(y), case.output, np.abs(case.input.astype("f8")).max())
            subprocess.run([upsamp, "grad", x, y, "-qf", "--check", "--grad-output", g, *case.flags], check=True)
            backward = error(
                np.load(y), case.grad_input, max(np.abs(case.grad_input).max(), np.abs(case.grad_output).max())
            )
            worst = max(worst, forward, backward)
            if not (forward <= 1 and backward <= 1):
                failures += 1
                print(
                    case.input.shape, case.input.dtype, *case.flags, f"forward {forward:.3g}, backward {backward:.3g}"
                )
    print(f"worst error: {worst:.2f} of the tolerance\n{count - failures} passed, {failures} failed")
    sys.exit(failures > 0)


main()
