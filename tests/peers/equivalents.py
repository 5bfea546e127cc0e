"""Measures how far upsamp is from other tools on 8-bit photos, for the table of equivalents in docs/operators.md.

usage: python tests/peers/equivalents.py UPSAMP PHOTO...
needs: numpy pillow opencv-python-headless torch torchvision tensorflow-cpu
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow as tf
import torch
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]
Size = tuple[int, int]
Peer = Callable[[Array, Size], Array]


def pytorch(mode: str, **options: Any) -> Peer:
    def run(x: Array, size: Size) -> Array:
        batch = torch.from_numpy(x).permute(2, 0, 1)[None]
        return torch.nn.functional.interpolate(batch, size, mode=mode, **options)[0].permute(1, 2, 0).numpy()

    return run


def opencv(name: str) -> Peer:
    return lambda x, size: cv2.resize(x, size[::-1], interpolation=getattr(cv2, name))


def pillow(name: str) -> Peer:
    return lambda x, size: np.asarray(Image.fromarray(x).resize(size[::-1], Image.Resampling[name]))


def tensorflow(method: str, antialias: bool = False) -> Peer:
    """It returns floats, which are rounded here."""
    return lambda x, size: np.rint(tf.image.resize(x, size, method, antialias=antialias).numpy().clip(0, 255))


ROWS: list[tuple[str, str, Peer]] = [
    ("PyTorch nearest", "nearest", pytorch("nearest")),
    ("PyTorch nearest-exact", "nearest-exact", pytorch("nearest-exact")),
    ("PyTorch bilinear", "linear", pytorch("bilinear")),
    ("PyTorch bilinear, antialiased", "linear --antialias", pytorch("bilinear", antialias=True)),
    ("PyTorch bicubic, antialiased", "cubic --antialias", pytorch("bicubic", antialias=True)),
    ("OpenCV INTER_NEAREST", "nearest", opencv("INTER_NEAREST")),
    ("OpenCV INTER_LINEAR", "linear", opencv("INTER_LINEAR")),
    ("OpenCV INTER_CUBIC", "cubic", opencv("INTER_CUBIC")),
    ("OpenCV INTER_AREA", "box", opencv("INTER_AREA")),
    ("Pillow NEAREST", "nearest-exact", pillow("NEAREST")),
    ("Pillow BILINEAR", "linear --antialias", pillow("BILINEAR")),
    ("Pillow BICUBIC", "cubic --antialias", pillow("BICUBIC")),
    ("Pillow LANCZOS", "lanczos", pillow("LANCZOS")),
    ("TensorFlow nearest", "nearest-exact", tensorflow("nearest")),
    ("TensorFlow bilinear", "linear", tensorflow("bilinear")),
    ("TensorFlow bilinear, antialiased", "linear --antialias", tensorflow("bilinear", True)),
    ("TensorFlow bicubic", "cubic --antialias", tensorflow("bicubic")),
    ("TensorFlow bicubic, antialiased", "cubic --antialias", tensorflow("bicubic", True)),
    ("TensorFlow lanczos3, antialiased", "lanczos", tensorflow("lanczos3", True)),
    ("TensorFlow area", "box", tensorflow("area")),
]


def sizes(height: int, width: int) -> Iterator[tuple[str, Size]]:
    yield from [("shrink", (224, 224)), ("shrink", (height * 7 // 10, width * 7 // 10))]
    yield "enlarge", (height * 137 // 100, width * 137 // 100)


def upsamp(binary: str, x: Array, size: Size, mode: str) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), x)
        flags = f"resize x.npy y.npy --layout hwc --quiet --size {size[0]}x{size[1]} --mode {mode}"
        subprocess.run([Path(binary).resolve(), *flags.split()], cwd=folder, check=True)
        return np.asarray(np.load(Path(folder, "y.npy")))


def main(binary: str, *paths: str) -> None:
    photos = [np.array(Image.open(path).convert("RGB")) for path in paths]
    print("The largest difference in levels; the largest share of samples that differ, and that differ by more than 1")
    for name, mode, peer in ROWS:
        worst: dict[str, Array] = {}
        for x in photos:
            for direction, size in sizes(*x.shape[:2]):
                gap = np.abs(upsamp(binary, x, size, mode).astype("i2") - peer(x, size))
                figures = [gap.max(), np.mean(gap > 0), np.mean(gap > 1)]
                worst[direction] = np.maximum(worst.get(direction, 0), figures)
        print(f"{name:34}", *(f"{way}: {a:3.0f} {b:7.2%} {c:7.3%}  " for way, (a, b, c) in worst.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
