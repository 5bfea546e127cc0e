"""Checks that each output voxel holds what SciPy samples from the input at its world position.

usage: python tests/peers/volumes.py UPSAMP FOLDER...
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.ndimage import map_coordinates

TARGETS = [
    "--scale 2",
    "--scale 1.37",
    "--spacing 1.7",
    "--size 40x33x21 --align-corners",
    "--scale 0.6 --coords asymmetric",
]
PROBES = 20000


def frames(image):
    """As [i, j, k, everything else], in real values."""
    data = np.asarray(image.dataobj)
    if data.dtype.names:
        data = structured_to_unstructured(data)
    elif data.dtype.kind == "c":
        data = np.stack([data.real, data.imag], -1)
    return data.reshape((*(image.shape + (1, 1))[:3], -1))[..., :4]


def read_quietly(path):
    os.close(2)
    sitk.ReadImage(path)


def readable_by_itk(path):
    # In a process of its own: some unusual inputs crash it.
    reader = multiprocessing.get_context("fork").Process(target=read_quietly, args=(path,))
    reader.start()
    reader.join()
    return reader.exitcode == 0


def check(upsamp, path, output, flags):
    run = subprocess.run([upsamp, "resize", path, output, "-f", "--json", *flags], capture_output=True, check=False)
    record = json.loads(run.stdout)
    if run.returncode:
        return "refused: " + record["error"]
    before, after = nib.load(path), nib.load(output)
    assert after.shape[3:] == before.shape[3:] and after.get_data_dtype() == before.get_data_dtype().newbyteorder("=")
    # On scaled vectors SimpleITK overruns its heap, and only sometimes survives that.
    scaled_vectors = before.ndim == 5 and before.dataobj.slope != 1
    assert scaled_vectors or readable_by_itk(output) or not readable_by_itk(path), "SimpleITK"
    mapping, placed = np.linalg.inv(before.affine) @ after.affine, True
    if hasattr(before.header, "get_qform"):
        placed = before.header["qform_code"] > 0 or before.header["sform_code"] > 0
        for form in ("get_qform", "get_sform") if placed else ():
            (old, code), (new, new_code) = (getattr(image.header, form)(coded=True) for image in (before, after))
            assert code == new_code and (code == 0 or np.allclose(np.linalg.inv(old) @ new, mapping, atol=2e-3)), form
        for field in ("xyzt_units", "intent_code", "descrip", "toffset"):
            assert before.header[field] == after.header[field], field
        assert [e.get_code() for e in before.header.extensions] == [e.get_code() for e in after.header.extensions]
        assert before.header.get_zooms()[3:] == after.header.get_zooms()[3:]
    # With neither form there is no origin, and nibabel makes one up by centring the grid.
    if not placed and flags[0] == "--scale":
        mapping[:3, 3] = 0 if "asymmetric" in flags else (mapping.diagonal()[:3] - 1) / 2
    old, new = frames(before), frames(after)
    voxels = np.stack([np.random.default_rng(axis).integers(0, n, PROBES) for axis, n in enumerate(new.shape[:3])])
    positions = mapping[:3, :3] @ voxels + mapping[:3, 3:]
    order, edge = (3, "reflect") if record["mode"] == "bspline" else (1, "nearest")
    for frame in range(old.shape[3]):
        source, found = old[..., frame].astype("f8"), new[(*voxels, frame)]
        if record["mode"] == "label":
            weights = {
                value: map_coordinates((source == value).astype("f4"), positions, order=1, mode=edge)
                for value in np.unique(source)
            }
            won = np.array([weights[value][n] for n, value in enumerate(found)])
            # A thin piece keeps the voxels that are nearest to it, whatever their weights.
            is_nearest = found == map_coordinates(source, positions, order=0, mode=edge)
            assert (is_nearest | (won >= np.max(list(weights.values()), 0) - 1e-3)).all(), "a lighter label won"
            continue
        if order == 3 and (np.isnan(source).any() or min(n for n in source.shape if n > 1) < 8):
            continue  # SciPy's prefilter spreads NaN everywhere, and is inexact on short axes.
        expected, step = map_coordinates(source, positions, order=order, mode=edge), abs(after.dataobj.slope)
        if after.get_data_dtype().kind in "iuV":
            limits = np.iinfo("u1" if after.get_data_dtype().names else after.get_data_dtype())
            expected = expected.clip(*(np.array([limits.min, limits.max]) * step + after.dataobj.inter))
        tolerance = 2e-4 * np.nanmax(np.abs(source)) + (0.51 * step if after.get_data_dtype().kind in "iuV" else 0)
        assert np.nanmax(np.abs(found - expected)) <= tolerance, f"off by {np.nanmax(np.abs(found - expected))}"
    return f"label, lost {record['lost_labels']}" if record["mode"] == "label" else ""


def main():
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    upsamp, passed, failed = sys.argv[1], 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(file for root in sys.argv[2:] for file in Path(root).iterdir() if ".img" not in file.name):
            runs = [TARGETS[0], "--scale 1.5 --mode bspline", *(f"{target} --mode linear" for target in TARGETS[1:])]
            for flags in runs:
                try:
                    note = check(upsamp, path, Path(folder) / "out.nii.gz", flags.split())
                    passed += not note.startswith("refused")
                except AssertionError as failure:
                    note, failed = f"FAILED {failure}", failed + 1
                if note:
                    print(path.name, flags, note)
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0)


main()
