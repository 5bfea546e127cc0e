"""Checks every picture below some folders against Pillow's or libvips's decoding and PyTorch's filter.

usage: python tests/peers/pictures.py UPSAMP FOLDER...      (needs pngcheck and exiftool too)
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyvips
import tifffile
import torch
from PIL import Image, ImageCms, ImageOps


def decode(path):
    """As [pages, height, width, channels], upright, with palettes expanded."""
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as tiff:
            if len(tiff.pages) > 1 or 262 not in tiff.pages[0].tags:
                return np.array(tiff.asarray(), ndmin=3)[..., None]
    if path.suffix in (".jpg", ".mpo", ".webp"):
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode == "CMYK" and "icc_profile" in image.info:
            image = ImageCms.profileToProfile(
                image, io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
        return np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "CMYK" else image))[None]
    return np.atleast_3d(pyvips.Image.new_from_buffer(path.read_bytes(), "").autorot().numpy())[None]


def doubled(pixels, mode="linear"):
    x = torch.from_numpy(pixels.astype("f8")).permute(0, 3, 1, 2)
    y = torch.nn.functional.interpolate(x, scale_factor=2, mode=f"bi{mode}", antialias=mode == "cubic")
    return y.permute(0, 2, 3, 1).numpy()


def check(upsamp, path, folder):
    lossy = path.suffix in (".jpg", ".mpo") or "lossy" in path.name
    for scale in (1, 2):
        output = Path(folder) / ("out" + (path.suffix if path.suffix in (".tif", ".png") else ".png"))
        run = subprocess.run(
            [upsamp, "resize", path, output, "-f", "--json", "--scale", str(scale)], capture_output=True, check=False
        )
        record = json.loads(run.stdout)
        if run.returncode:
            return "refused: " + record["error"]
        expected, found = decode(path), decode(output)
        assert found.dtype == expected.dtype, (found.dtype, expected.dtype)
        if scale == 2 and record["mode"] == "label":
            values = np.unique(expected.reshape(-1, expected.shape[-1]), axis=0)
            weights = np.stack([doubled((expected == value).all(-1, keepdims=True))[..., 0] for value in values])
            won = np.stack([(found == value).all(-1) for value in values])
            assert np.allclose((weights * won).sum(0), weights.max(0))
            expected = found
        elif scale == 2 and expected.shape[-1] in (2, 4):
            alpha = doubled(expected[..., -1:], record["mode"])
            colour = doubled(expected[..., :-1] * expected[..., -1:].astype("f8"), record["mode"])
            colour /= np.maximum(alpha, 1e-9)
            expected = np.concatenate([np.where(found[..., -1:] > 0, colour, 0), alpha], -1)
        elif scale == 2:
            expected = doubled(expected, record["mode"])
        if record["mode"] == "cubic":
            expected = expected.clip(0, np.iinfo(found.dtype).max)
        gap = np.abs(found.astype("f8") - expected)
        most = 1e-5 * np.abs(expected).max() if found.dtype.kind == "f" else 0.55
        # Decoders of lossy formats round differently.
        assert gap.mean() < 1 and gap.max() <= 12 if lossy else gap.max() <= most, (
            f"x{scale}: mean {gap.mean():.3f}, max {gap.max()}"
        )
        if output.suffix == ".png":
            subprocess.run(["pngcheck", "-q", output], check=True)
    if path.suffix == ".jpg":
        for ending in ("jpg", "png", "tif", "webp"):
            subprocess.run([upsamp, "resize", path, f"{folder}/gps.{ending}", "-qf", "--width", "50"], check=True)
        assert not subprocess.check_output(["exiftool", "-q", "-GPS*", *Path(folder).glob("gps.*")]).strip()
    return "label" if record["mode"] == "label" else f"mean gap {gap.mean():.2f}, max {gap.max():.1f}" if lossy else ""


def main():
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(file for root in sys.argv[2:] for file in Path(root).iterdir()):
            try:
                note = check(sys.argv[1], path, folder)
                counts["skipped" if note.startswith("refused") else "passed"] += 1
            except (AssertionError, ValueError, pyvips.Error, subprocess.CalledProcessError) as failure:
                note = f"FAILED {failure}"
                counts["failed"] += 1
            if note:
                print(path.name, note)
    print(", ".join(f"{count} {word}" for word, count in counts.items()))
    sys.exit(counts["failed"] > 0)


main()
