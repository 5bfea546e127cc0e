"""Pictures against OpenCV, libvips and Pillow, each with its cubic filter."""

import argparse
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
import pyvips
import tifffile
from PIL import Image, ImageOps

from . import Job, Peer, Source, given, made

Pixels = Callable[[], np.ndarray]
QUALITY = 90
# A JPEG is decoded at a half, a quarter or an eighth as long as that leaves this much shrinking for the filter.
# It is the rule of libvips' and Pillow's thumbnails.
REDUCING_GAP = 2
EXIF_ORIENTATION, QUARTER_TURN = 0x0112, 6
SMALL = 1224, 1632
CROP = 375, 500

pyvips.cache_set_max(0)


def imread(path: str, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    pixels = cv2.imread(path, flags)
    assert pixels is not None, f"OpenCV cannot read {path}"
    return pixels


def opencv_read(source: str, shrink: float) -> np.ndarray:
    flags = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
    reduced = next((flag for by, flag in flags.items() if by * REDUCING_GAP <= shrink), cv2.IMREAD_COLOR)
    return imread(source, reduced if source.endswith("jpg") else cv2.IMREAD_UNCHANGED)


def opencv_write(output: str, pixels: np.ndarray) -> None:
    options = {"jpg": [cv2.IMWRITE_JPEG_QUALITY, QUALITY], "webp": [cv2.IMWRITE_WEBP_QUALITY, QUALITY]}
    cv2.imwrite(output, pixels, options.get(output.rpartition(".")[2], []))


def libvips_write(output: str, image: pyvips.Image) -> None:
    options: dict[str, dict[str, Any]] = {
        "jpg": {"Q": QUALITY, "subsample_mode": "on"},
        "webp": {"Q": QUALITY},
        "png": {"compression": 1},
    }
    image.write_to_file(output, **options.get(output.rpartition(".")[2], {}))


def resizing_peers(height: int, width: int, shrink: float) -> dict[str, Peer]:
    def opencv(source: str, output: str) -> None:
        # Of OpenCV's filters, only this one antialiases.
        how = cv2.INTER_AREA if shrink > 1 else cv2.INTER_CUBIC
        opencv_write(output, cv2.resize(opencv_read(source, shrink), (width, height), interpolation=how))

    def libvips_thumbnail(source: str, output: str) -> None:
        libvips_write(output, pyvips.Image.thumbnail(source, width, height=height, size="force"))

    def libvips(source: str, output: str) -> None:
        image = pyvips.Image.new_from_file(source, access="random" if "turned" in source else "sequential").autorot()
        libvips_write(output, image.resize(width / image.width, vscale=height / image.height, kernel="cubic"))

    def pillow(source: str, output: str) -> None:
        image = Image.open(source)
        image.draft(None, (int(image.width * REDUCING_GAP / shrink), int(image.height * REDUCING_GAP / shrink)))
        if "turned" in source:
            ImageOps.exif_transpose(image, in_place=True)
        options = {"quality": QUALITY, "compress_level": 1} if output[-3:] != "tif" else {"compression": "raw"}
        image.resize((width, height), Image.Resampling.BICUBIC).save(output, None, **options)

    peers: dict[str, Peer] = {"OpenCV": opencv, "libvips": libvips, "Pillow": pillow}
    return peers | ({"libvips thumbnail": libvips_thumbnail} if shrink > 1 else {})


def resizing(name: str, source: Source, shape: tuple[int, ...], ending: str, scale: float, deep: bool = False) -> Job:
    height, width = (round(n * scale) for n in shape[:2])
    peers = resizing_peers(height, width, 1 / scale)
    if deep:
        del peers["Pillow"]  # It would drop to 8 bits.
    return Job(name, source, ending, f"resize IN OUT --size {height}x{width}", peers)


def by_opencv(path: str, pixels: Pixels) -> Source:
    return made(path, lambda path: opencv_write(path, pixels()))


def by_pillow(path: str, pixels: Pixels, **options: Any) -> Source:
    return made(path, lambda path: Image.fromarray(pixels()[..., ::-1]).save(path, **options))


def turned(path: str, pixels: Pixels) -> Source:
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = QUARTER_TURN
    return by_pillow(path, pixels, quality=QUALITY, exif=exif)


def by_tifffile(path: str, pixels: Pixels, **options: Any) -> Source:
    return made(path, lambda path: tifffile.imwrite(path, pixels()[..., ::-1], **options))


class Photo:
    """The pixels that inputs are made of, in OpenCV's order of colours."""

    def __init__(self, path: str | None) -> None:
        self.file = given(path, "--photo")
        self.shape = Image.open(self.file()).size[::-1]
        self.large = cache(lambda: imread(self.file(), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION))
        self.small = cache(lambda: cv2.resize(self.large(), SMALL[::-1], interpolation=cv2.INTER_AREA))

    def deep(self) -> np.ndarray:
        return cv2.resize(self.large().astype("u2") * 257, SMALL[::-1], interpolation=cv2.INTER_AREA)

    def with_alpha(self) -> np.ndarray:
        ramp = np.linspace(-200, 400, SMALL[1]).clip(0, 255).astype("u1")
        return np.dstack([self.small(), np.broadcast_to(ramp, SMALL)])

    def write_crops(self, folder: str) -> None:
        os.mkdir(folder)
        for n in range(400):
            opencv_write(f"{folder}/{n}.jpg", self.small()[2 * n : 2 * n + CROP[0], 2 * n : 2 * n + CROP[1]])


def png_jobs(photo: Photo, screenshot: str | None) -> Iterator[Job]:
    def four_screenshots() -> np.ndarray:
        shot = imread(screenshot or "")
        return np.vstack([np.hstack([shot, shot[::-1]]), np.hstack([shot[:, ::-1], shot[::-1, ::-1]])])

    # Pillow chooses filters row by row, as most programs do. OpenCV's one filter is quicker to undo.
    yield resizing("2 MP photo PNG x2", by_pillow("photo.png", photo.small), SMALL, "png", 2)
    if screenshot:
        shape = tuple(2 * n for n in Image.open(screenshot).size[::-1])
        yield resizing("2 MP screenshot PNG x2", by_opencv("shot.png", four_screenshots), shape, "png", 2)
    yield resizing("8 MP PNG /2", by_pillow("large.png", photo.large), photo.shape, "png", 1 / 2)
    yield resizing("2 MP RGBA PNG x2", by_opencv("alpha.png", photo.with_alpha), SMALL, "png", 2)
    yield resizing("2 MP 16-bit PNG x2", by_opencv("deep.png", photo.deep), SMALL, "png", 2, deep=True)


def jpeg_jobs(photo: Photo) -> Iterator[Job]:
    shape, (height, width) = photo.shape, photo.shape
    marked = by_pillow("marked.jpg", photo.large, quality=QUALITY, restart_marker_rows=1)
    plain = by_opencv("plain.jpg", photo.large)
    progressive = by_pillow("progressive.jpg", photo.large, quality=QUALITY, progressive=True)
    yield resizing("2 MP JPEG x2", by_opencv("photo.jpg", photo.small), SMALL, "jpg", 2)
    yield resizing("2 MP rotated JPEG x2", turned("turned.jpg", photo.small), SMALL[::-1], "jpg", 2)
    yield resizing("8 MP JPEG /16", photo.file, shape, "jpg", 1 / 16)
    yield resizing("8 MP JPEG with restart markers to 800 wide", marked, shape, "jpg", 800 / width)
    yield resizing("8 MP JPEG without restart markers to 800 wide", plain, shape, "jpg", 800 / width)
    yield resizing("8 MP progressive JPEG to 800 wide", progressive, shape, "jpg", 800 / width)
    large_turned = turned("large_turned.jpg", photo.large)
    yield resizing("8 MP rotated JPEG to 400 wide", large_turned, shape[::-1], "jpg", 400 / height)


def tiff_jobs(photo: Photo) -> Iterator[Job]:
    deep = by_tifffile("deep.tif", lambda: photo.small().astype("u2") * 257)
    yield resizing("2 MP 16-bit TIFF x2", deep, SMALL, "tif", 2, deep=True)
    tile = 256, 256
    for name, source in [
        ("tiled JPEG", by_tifffile("jpeg.tif", photo.large, tile=tile, compression="jpeg")),
        ("tiled deflate", by_tifffile("deflate.tif", photo.large, tile=tile, compression="zlib", predictor=True)),
        ("LZW", by_opencv("lzw.tif", photo.large)),
    ]:
        yield resizing(f"8 MP {name} TIFF /2 to JPEG", source, photo.shape, "jpg", 1 / 2)


def webp_jobs(photo: Photo) -> Iterator[Job]:
    yield resizing("2 MP WebP x2 to JPEG", by_opencv("photo.webp", photo.small), SMALL, "jpg", 2)
    yield resizing("8 MP lossy WebP /4 to JPEG", by_opencv("large.webp", photo.large), photo.shape, "jpg", 1 / 4)


def recipe_peers(size: tuple[int, int], canvas: int, fill: int) -> dict[str, Peer]:
    """Resize to `size`, and crop or pad to a square about the centre."""
    height, width = size
    top, left = (round((n - canvas) / 2) for n in size)

    def opencv(how: int, source: str, output: str) -> None:
        image = cv2.resize(imread(source), (width, height), interpolation=how)
        if top < 0:
            image = cv2.copyMakeBorder(image, -top, canvas - height + top, 0, 0, cv2.BORDER_CONSTANT, value=[fill] * 3)
        opencv_write(output, image[max(top, 0) :, left:][:canvas, :canvas])

    def libvips(source: str, output: str) -> None:
        image = pyvips.Image.new_from_file(source, access="sequential")
        image = image.resize(width / image.width, vscale=height / image.height, kernel="cubic")
        libvips_write(output, image.embed(-left, -top, canvas, canvas, background=[fill]))

    def pillow(source: str, output: str) -> None:
        image = Image.new("RGB", (canvas, canvas), (fill,) * 3)
        image.paste(Image.open(source).resize((width, height), Image.Resampling.BICUBIC), (-left, -top))
        image.save(output, quality=QUALITY)

    cubic = partial(opencv, cv2.INTER_CUBIC)
    if height > CROP[0]:
        return {"OpenCV": cubic, "libvips": libvips, "Pillow": pillow}
    return {"OpenCV": partial(opencv, cv2.INTER_AREA), "libvips": libvips, "Pillow": pillow, "OpenCV aliased": cubic}


def over_folder(peer: Peer, source: str, output: str) -> None:
    os.makedirs(output, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: peer(f"{source}/{name}", f"{output}/{name}"), os.listdir(source)))


def batch_jobs(photo: Photo) -> Iterator[Job]:
    for name, flags, recipe in [
        ("to 224x224", "--size 224", recipe_peers((224, 224), 224, 0)),
        ("for ImageNet", "--short-side 256 --canvas 224 --channels rgb", recipe_peers((256, 341), 224, 0)),
        ("letterboxed to 640", "--long-side 640 --canvas 640 --fill 114", recipe_peers((480, 640), 640, 114)),
    ]:
        peers: dict[str, Peer] = {name: partial(over_folder, peer) for name, peer in recipe.items()}
        asides = {name: peers.pop(name) for name in recipe if name.endswith("aliased")}
        crops = made("many", photo.write_crops)
        yield Job(f"400 JPEGs {name}", crops, "d", f"resize IN --out-dir OUT {flags}", peers, asides)


def jobs(args: argparse.Namespace) -> Iterator[Job]:
    photo = Photo(args.photo)
    yield from png_jobs(photo, args.screenshot)
    for family in jpeg_jobs, tiff_jobs, webp_jobs, batch_jobs:
        yield from family(photo)
