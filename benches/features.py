"""Times each feature on a small input, a usual one and one of ten times that, to find what is slow or grows too fast.

    python benches/features.py target/release/upsamp --photo PHOTO --t1 T1.nii.gz [--only WORD,WORD]

Each job runs as the command, file to file, and as `upsamp.load` with the same settings, which is Rust's `Job::load`.
"""

import argparse
import os
import subprocess
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageCms

import upsamp

# The side of a square picture, and of a cube.
SIDES = [(64, 24), (1414, 160), (4472, 345)]
CLASSES = 8
HALF, DOUBLE = {"scale": 0.5}, {"scale": 2}
JOBS: list[tuple[str, str, dict[str, Any]]] = [
    ("photo.jpg", "jpg", HALF),
    ("photo.jpg", "jpg", {"short_side": 256, "canvas": 224}),
    ("photo.jpg", "jpg", {"long_side": 640, "canvas": 800, "fill": 114}),
    ("photo.jpg", "jpg", HALF | {"channels": "grey"}),
    ("photo.jpg", "npy", HALF | {"channels": "rgba"}),
    ("photo.jpg", "npy", HALF | {"dtype": "f32", "range": "0,255"}),
    ("photo.jpg", "jpg", {"scale": 0.37, "mode": "box"}),
    ("photo.jpg", "jpg", {"scale": 0.25, "mode": "cubic", "antialias": True, "edge": "reflect"}),
    ("photo.jpg", "jpg", HALF | {"linear_light": True}),
    ("photo.jpg", "webp", HALF),
    ("profile.jpg", "jpg", HALF | {"srgb": True}),
    ("photo.gif", "png", HALF),
    ("photo.bmp", "jpg", HALF),
    ("photo.ppm", "jpg", HALF),
    ("mask.png", "png", DOUBLE),
    ("scan.nii", "nii", {"scale": 1.5}),
    ("scan.nii", "npy", {"scale": 1.5}),
    ("scan.nii", "nii", {"scale": 1.5, "mode": "bspline"}),
    ("scan.nii", "nii", {"scale": 1.5, "mode": "cubic,cubic,nearest"}),
    ("scan.nii", "nii", {"scale": 1.5, "orient": "PIR"}),
    ("scan.nii", "nii", {"scale": 1.5, "nodata": 0}),
    ("scan.nii", "nii", {"like": "rotated.nii"}),
    ("scan.nrrd", "nrrd", {"scale": 1.5}),
    ("scan.mha", "mha", {"scale": 1.5}),
    ("scan.mgz", "mgz", {"scale": 1.5}),
    ("scan.ome.tif", "ome.tif", {"scale": "1.5x1.5x1.5"}),
    ("holes.nii", "nii", {"scale": 1.5, "skip_nan": True}),
    ("mask.nii", "nii", {"scale": 1.5}),
    ("mask.nii", "nii", {"like": "rotated.nii"}),
    ("scores.npy", "npy", {"scale": 2, "argmax": True}),
]


def write_pictures(photo: str, side: int) -> None:
    """The photo's middle, repeated, so that every size has as much detail."""
    pixels = upsamp.load(photo, canvas=min(side, 1000), channels="rgb").array
    picture = Image.fromarray(np.pad(pixels, [(0, side - len(pixels))] * 2 + [(0, 0)], "symmetric"))
    for ending in "jpg", "gif", "bmp", "ppm":
        picture.save(f"photo.{ending}")
    picture.save("profile.jpg", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    picture.convert("L").reduce(8).resize((side, side)).point(lambda grey: grey // 40).save("mask.png")


def write_volumes(t1: str, side: int) -> None:
    voxels = upsamp.load(t1, size=side, dtype="f32").array
    turn = np.array([[0.96, -0.28, 0, side / 6], [0.28, 0.96, 0, -side / 8], [0, 0, 1, 0], [0, 0, 0, 1]])
    mask = np.digitize(voxels, np.linspace(0, voxels.max(), CLASSES)[1:]).astype("u1")
    for ending in "nii", "nrrd", "mha", "mgz", "ome.tif":
        upsamp.save(f"scan.{ending}", upsamp.Image(voxels.astype("i2"), np.eye(4)), force=True)
    upsamp.save("holes.nii", upsamp.Image(np.where(mask == 3, np.nan, voxels), np.eye(4)), force=True)
    upsamp.save("mask.nii", upsamp.Image(mask, np.eye(4)), force=True, mode="label")
    upsamp.save("rotated.nii", upsamp.Image(mask, turn), force=True)
    half = voxels[::2, ::2, ::2] * (CLASSES / voxels.max())
    np.save("scores.npy", np.ascontiguousarray([[-abs(half - level) for level in range(CLASSES)]]))


def flags(keywords: dict[str, Any]) -> list[str]:
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in keywords.items()]


def best_ms(call: Callable[[], object]) -> float:
    times = timeit.repeat(call, number=1, repeat=2)
    return 1e3 * min(times + timeit.repeat(call, number=1, repeat=min(8, int(0.3 / min(times)))))


def measure(program: str, source: str, ending: str, keywords: dict[str, Any]) -> tuple[float, float, float]:
    """The command's time, its peak memory in MB, and the time of `load`."""
    line = [program, "resize", source, f"out.{ending}", "-f", "-q", *flags(keywords)]
    timed = subprocess.run(["/usr/bin/time", "-f", "%M", *line], capture_output=True, check=True)
    command = best_ms(partial(subprocess.run, line, check=True, capture_output=True))
    os.remove(f"out.{ending}")
    return command, int(timed.stderr.split()[-1]) / 1e3, best_ms(partial(upsamp.load, source, **keywords))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "program", "--photo", "--t1":
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    named = {
        " ".join([source, "to", ending, *flags(keywords)]): (source, ending, keywords)
        for source, ending, keywords in JOBS
    }
    jobs = {name: job for name, job in named.items() if any(word in name for word in args.only.split(","))}
    warnings.simplefilter("ignore", upsamp.UpsampWarning)
    found: dict[str, list[tuple[float, float, float]]] = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        os.chdir(scratch)
        for picture_side, volume_side in SIDES:
            write_pictures(args.photo, picture_side)
            write_volumes(args.t1, volume_side)
            for name, job in jobs.items():
                found[name].append(measure(args.program, *job))
    print("| job | command, ms | its memory, MB | load, ms |\n|---|---|---|---|")
    for name, sizes in found.items():
        columns = (
            " / ".join(f"{value:.{int(value < 10)}f}" for value in column) for column in zip(*sizes, strict=True)
        )
        print(f"| `{name}` |", " | ".join(columns), "|")


if __name__ == "__main__":
    main()
