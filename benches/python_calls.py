"""Times the Python package as users call it, planning and allocation included, beside the fastest peer.

    python benches/python_calls.py cells [WORD ...]     # upsamp.resize on pictures, against OpenCV and PyTorch
    python benches/python_calls.py calls [WORD ...] --photo LARGE.jpg     # upsamp.load, and B-splines

A row runs if each WORD, or one of its alternatives, is a word of its name: `cells u8x3 linear,cubic 96x96`.
Every library uses all cores, and each time is the best of many calls.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import upsamp

Call = Callable[[], object]

PIXELS = {"u8x1": ("uint8", 1), "u8x3": ("uint8", 3), "u16x1": ("uint16", 1), "f32x3": ("float32", 3)}
SIZES = [
    ((375, 500), (224, 224)),
    ((1000, 1500), (2000, 3000)),
    ((1000, 1500), (1370, 2055)),
    ((2160, 3840), (720, 1280)),
    ((96, 96), (160, 160)),
]
OPENCV_MODES = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
PYTORCH_MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos"}

# A peer's idle threads spin for about this long, and would slow down whoever is timed next.
SETTLING_SECONDS = 0.01
# Calls are timed in groups of at least this long, beside which reading the clock costs nothing.
GROUP_SECONDS = 2e-4
# The libraries take turns, so that a busy moment of the machine does not fall on one alone.
ROUNDS = 4
SHORT_SIDE, CROP = 256, 224


@dataclass
class Row:
    name: str
    # Makes the calls, ours first, which is left until the row is known to be wanted.
    calls: Callable[[], dict[str, Call]]


def best_seconds(call: Call, budget: float) -> float:
    time.sleep(SETTLING_SECONDS)
    begun, times, repeats = time.perf_counter(), list[float](), 1
    while len(times) < (2 if sum(times) < 0.5 else 1) or time.perf_counter() - begun < budget:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        times.append((time.perf_counter() - start) / repeats)
        repeats = math.ceil(GROUP_SECONDS / min(times))
    return min(times)


@cache
def picture(pixels: str, size: tuple[int, int]) -> np.ndarray:
    dtype, channels = PIXELS[pixels]
    noise = np.random.default_rng(0).random(100_003) * {"uint8": 255, "uint16": 65_535, "float32": 1}[dtype]
    return np.resize(noise.astype(dtype), (*size, channels) if channels > 1 else size)


def cell(pixels: str, source: tuple[int, int], size: tuple[int, int], mode: str, antialias: bool) -> dict[str, Call]:
    import torch

    x = picture(pixels, source)
    calls: dict[str, Call] = {"upsamp": lambda: upsamp.resize(x, size=size, mode=mode, antialias=antialias)}
    if not antialias:
        calls["OpenCV"] = partial(cv2.resize, x, size[::-1], interpolation=OPENCV_MODES[mode])
    if x.dtype != np.uint16:
        tensor = torch.from_numpy(x.reshape(1, *source, -1)).permute(0, 3, 1, 2)
        interpolate = torch.nn.functional.interpolate
        calls["PyTorch"] = partial(interpolate, tensor, size, mode=PYTORCH_MODES[mode], antialias=antialias)
    return calls


def cells() -> Iterator[Row]:
    """Antialiasing is PyTorch's alone, which has no u16. Enlarging with it is another filter only for cubic."""
    for source, size in SIZES:
        antialiased = ["linear", "cubic", "lanczos"] if size < source else ["cubic"]
        for pixels in PIXELS:
            modes = [(mode, False) for mode in OPENCV_MODES] + [
                (mode, True) for mode in antialiased if pixels != "u16x1"
            ]
            for mode, antialias in modes:
                name = f"{source[0]}x{source[1]} to {size[0]}x{size[1]} {pixels} {mode}{'-aa' if antialias else ''}"
                yield Row(name, partial(cell, pixels, source, size, mode, antialias))


def centre(x: Any) -> Any:
    top, left = (round((length - CROP) / 2) for length in x.shape[:2])
    return x[top : top + CROP, left : left + CROP]


def loading(photo: Path, size: tuple[int, int], folder: Path) -> dict[str, Call]:
    """The recipe of ImageNet. Each peer decodes at the smallest scale that leaves it the short side."""
    import pyvips
    import torchvision
    from PIL import Image
    from torchvision.transforms.v2 import functional

    path = str(folder / f"{size[0]}.jpg")
    Image.open(photo).convert("RGB").resize(size[::-1], Image.Resampling.LANCZOS).save(path, quality=90)
    wanted = (size[1] * SHORT_SIDE // size[0], SHORT_SIDE)
    reductions = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
    flag = next((flag for by, flag in reductions.items() if size[0] // by >= SHORT_SIDE), cv2.IMREAD_COLOR)

    def pillow() -> object:
        with Image.open(path) as opened:
            opened.draft("RGB", wanted)
            return centre(np.asarray(opened.resize(wanted)))

    def vision() -> object:
        decoded = torchvision.io.decode_jpeg(torchvision.io.read_file(path))
        return functional.center_crop(functional.resize(decoded, [SHORT_SIDE]), [CROP])

    def opencv() -> object:
        decoded = cv2.imread(path, flag)
        assert decoded is not None
        return centre(cv2.resize(decoded, wanted, interpolation=cv2.INTER_AREA))

    pyvips.cache_set_max(0)
    return {
        "upsamp": lambda: upsamp.load(path, short_side=SHORT_SIDE, canvas=CROP),
        "torchvision": vision,
        "OpenCV": opencv,
        "Pillow": pillow,
        "libvips": lambda: centre(pyvips.Image.thumbnail(path, wanted[0], height=wanted[1]).numpy()),
    }


def spline() -> dict[str, Call]:
    from scipy import ndimage

    x = np.random.default_rng(0).random((100, 120, 120), np.float32)
    return {
        "upsamp": lambda: upsamp.resize(x, scale=(1.5, 1.5, 1.5), mode="bspline"),
        "SciPy": lambda: ndimage.zoom(x, 1.5, order=3, mode="reflect", grid_mode=True),
    }


def calls(photo: Path, folder: Path) -> Iterator[Row]:
    yield Row("load 375x500 JPEG", partial(loading, photo, (375, 500), folder))
    yield Row("load 2000x3000 JPEG", partial(loading, photo, (2000, 3000), folder))
    yield Row("bspline 100x120x120 by 1.5", spline)


def race(rows: list[Row], budget: float) -> None:
    print("| call | upsamp, ms | fastest peer, ms | times as fast |\n|---|---|---|---|")
    ratios = {}
    for row in rows:
        calls = row.calls()
        rounds = [{name: best_seconds(call, budget / ROUNDS) for name, call in calls.items()} for _ in range(ROUNDS)]
        times = {name: 1e3 * min(found[name] for found in rounds) for name in calls}
        ours = times.pop("upsamp")
        peer = min(times, key=times.__getitem__)
        ratios[row.name] = times[peer] / ours
        print(f"| {row.name} | {ours:.4g} | {peer} {times[peer]:.4g} | {ratios[row.name]:.2f} |", flush=True)
    mean = math.exp(sum(map(math.log, ratios.values())) / len(ratios))
    print(f"\n{len(ratios)} rows: {mean:.2f}x in geometric mean, {sum(ratio < 1 for ratio in ratios.values())} slower")
    for name in sorted(ratios, key=ratios.__getitem__)[: min(len(ratios) // 2, 8)]:
        print(f"  {ratios[name]:.2f}x {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["cells", "calls"])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--photo", type=Path, help="a photo of 6 MP or more, from which the JPEGs are made")
    parser.add_argument("--seconds", type=float, default=0.12, help="the least time to spend on each call")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(cells() if args.table == "cells" else calls(args.photo, Path(folder)))
        rows = [row for row in rows if all(set(word.split(",")) & set(row.name.split()) for word in args.words)]
        if not rows:
            parser.error("no row has those words")
        if args.photo is None and any(row.name.startswith("load") for row in rows):
            parser.error("the rows of load need --photo")
        race(rows, args.seconds)


if __name__ == "__main__":
    main()
