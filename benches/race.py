"""Times whole jobs, file to file, through upsamp and through its peers, in one run.

upsamp, niimath and mrgrid are timed as processes. Libraries are timed warm, without Python's start-up,
on all the threads that they can use. Files go to /dev/shm, and the best of a few runs counts.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import nibabel as nib
import numpy as np
import pydicom
import pyvips
import SimpleITK as sitk
import torch
from PIL import Image

Peer = Callable[[str, str], object]
interpolate = torch.nn.functional.interpolate


@dataclass
class Job:
    name: str
    source: str
    ending: str
    command: str
    peers: dict[str, Peer]


def picture_peers(height: int, width: int, shrinks: bool) -> dict[str, Peer]:
    def opencv(source: str, output: str) -> None:
        image = cv2.imread(source, cv2.IMREAD_COLOR if source.endswith("jpg") else cv2.IMREAD_UNCHANGED)
        how = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        cv2.imwrite(
            output,
            cv2.resize(image, (width, height), interpolation=how),
            [cv2.IMWRITE_JPEG_QUALITY, 90] * output.endswith("jpg"),
        )

    def libvips(source: str, output: str) -> None:
        by_format: dict[str, dict[str, Any]] = {"jpg": {"Q": 90, "subsample_mode": "on"}, "png": {"compression": 1}}
        if shrinks:
            image = pyvips.Image.thumbnail(source, width, height=height, size="force")
        else:
            image = pyvips.Image.new_from_file(
                source, access="random" if "turned" in source else "sequential"
            ).autorot()
            image = image.resize(width / image.width, kernel="linear")
        image.write_to_file(output, **by_format.get(output[-3:], {}))

    def pillow(source: str, output: str) -> None:
        image = Image.open(source)
        image.draft(None, (2 * width, 2 * height))
        image.resize((width, height), Image.Resampling.BILINEAR).save(output, quality=90, compress_level=1)

    return {"OpenCV": opencv, "libvips": libvips, "Pillow": pillow}


def over_folder(peer: Peer, source: str, output: str) -> None:
    os.makedirs(output, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: peer(f"{source}/{name}", f"{output}/{name}"), os.listdir(source)))


def volume_peers(scale: float, labels: bool = False, series: bool = False) -> dict[str, Peer]:
    def nibabel(source: str, output: str) -> None:
        image: Any = nib.load(source)
        data = np.asarray(image.dataobj).T
        x = torch.from_numpy(data.astype("f4", copy=False)).reshape(1, -1, *data.shape[-3:])
        y = interpolate(x, scale_factor=scale, mode="nearest" if labels else "trilinear")
        result = (y if data.dtype.kind == "f" else y.round_()).numpy().astype(data.dtype, copy=False)
        nib.save(nib.Nifti1Image(result.reshape(*data.shape[:-3], *y.shape[2:]).T, image.affine), output)

    def simpleitk(source: str, output: str) -> None:
        image = sitk.ReadImage(source)
        size, spacing = [int(n * scale) for n in image.GetSize()], [step / scale for step in image.GetSpacing()]
        origin = image.TransformContinuousIndexToPhysicalPoint([(1 / scale - 1) / 2] * 3)
        how = sitk.sitkNearestNeighbor if labels else sitk.sitkLinear
        sitk.WriteImage(
            sitk.Resample(image, size, sitk.Transform(), how, origin, spacing, image.GetDirection()),
            output,
            compressionLevel=1,
        )

    def niimath(source: str, output: str) -> None:
        program = str(Path(sys.executable).with_name("niimath"))
        flags = ["-resize", *[str(scale)] * 3, "0" if labels else "1", "-gz", str(int(output.endswith("gz")))]
        subprocess.run([program, source, *flags, output, "-odt", "input"], check=True, capture_output=True)

    def mrgrid(source: str, output: str) -> None:
        flags = [
            "-scale",
            str(scale),
            "-interp",
            "nearest" if labels else "linear",
            "-oversample",
            "1",
            "-quiet",
            "-force",
        ]
        subprocess.run(["mrgrid", source, "regrid", output, *flags], check=True, capture_output=True)

    return {"nibabel with PyTorch": nibabel, "niimath": niimath, "mrgrid": mrgrid} | (
        {} if series else {"SimpleITK": simpleitk}
    )


def tensor_peer(backward: bool, **options: Any) -> dict[str, Peer]:
    def pytorch(source: str, output: str) -> None:
        x = torch.from_numpy(np.load(source))
        if backward:
            shape = [*x.shape[:2], *(n // 2 for n in x.shape[2:])]
            operator = getattr(torch.ops.aten, f"upsample_{options['mode']}{x.dim() - 2}d_backward")
            np.save(output, operator(x, x.shape[2:], shape, False).numpy())
        else:
            np.save(output, interpolate(x, **options).numpy())

    return {"PyTorch": pytorch}


def picture_jobs(args: argparse.Namespace) -> Iterator[Job]:
    photo, shot = cv2.imread(args.photo), cv2.imread(args.screenshot)
    small = cv2.resize(photo, (1632, 1224), interpolation=cv2.INTER_AREA)
    alpha = np.linspace(-200, 400, 1632).clip(0, 255).astype("u1") * np.ones((1224, 1), "u1")
    for name, file, pixels, ending, scale in [
        ("2 MP photo PNG x2", "photo.png", small, "png", 2),
        (
            "2 MP screenshot PNG x2",
            "shot.png",
            np.vstack([np.hstack([shot, shot[::-1]]), np.hstack([shot[:, ::-1], shot[::-1, ::-1]])]),
            "png",
            2,
        ),
        ("8 MP PNG /2", "large.png", photo, "png", 0.5),
        ("2 MP JPEG x2", "photo.jpg", small, "jpg", 2),
        ("8 MP JPEG to 800 wide", args.photo, photo, "jpg", 800 / photo.shape[1]),
        ("8 MP progressive JPEG to 800 wide", "progressive.jpg", photo, "jpg", 800 / photo.shape[1]),
        ("2 MP RGBA PNG x2", "alpha.png", np.dstack([small, alpha]), "png", 2),
        (
            "2 MP 16-bit PNG x2",
            "deep.png",
            cv2.resize(photo.astype("u2") * 257, (1632, 1224), interpolation=cv2.INTER_AREA),
            "png",
            2,
        ),
        ("2 MP 16-bit TIFF x2", "deep.tif", small.astype("u2") * 257, "tif", 2),
        ("2 MP rotated JPEG x2", "turned.jpg", np.rot90(small), "jpg", 2),
        ("2 MP WebP x2 to JPEG", "photo.webp", small, "jpg", 2),
    ]:
        if file == "turned.jpg":
            exif = Image.Exif()
            exif[0x0112] = 6
            Image.fromarray(small[..., ::-1]).save(file, quality=90, exif=exif)
        elif file == "progressive.jpg":
            Image.fromarray(pixels[..., ::-1]).save(file, quality=90, progressive=True)
        elif file in ("photo.png", "large.png"):
            # Filters are chosen row by row, as most programs do. OpenCV's one filter is quicker to undo.
            Image.fromarray(pixels[..., ::-1]).save(file)
        elif file != args.photo:
            cv2.imwrite(
                file,
                pixels,
                {
                    "jpg": [cv2.IMWRITE_JPEG_QUALITY, 90],
                    "ebp": [cv2.IMWRITE_WEBP_QUALITY, 90],
                    "tif": [cv2.IMWRITE_TIFF_COMPRESSION, 1],
                }.get(file[-3:], []),
            )
        height, width = (round(n * scale) for n in pixels.shape[:2])
        peers = picture_peers(height, width, scale < 1)
        if pixels.dtype == "u2" or file == "turned.jpg":
            del peers["Pillow"]  # It would drop to 8 bits, or not turn the picture.
        yield Job(name, file, ending, f"resize IN OUT --size {height}x{width}", peers)
    os.mkdir("many")
    for n in range(400):
        cv2.imwrite(f"many/{n}.jpg", small[2 * n : 2 * n + 375, 2 * n : 2 * n + 500], [cv2.IMWRITE_JPEG_QUALITY, 90])
    peers = {
        name: partial(over_folder, peer)
        for name, peer in (picture_peers(224, 224, True) | {"OpenCV": picture_peers(224, 224, False)["OpenCV"]}).items()
    }
    yield Job("400 JPEGs to 224x224", "many", "d", "resize IN --out-dir OUT --size 224", peers)


def volume_jobs(args: argparse.Namespace) -> Iterator[Job]:
    t1: Any = nib.load(args.t1)
    voxels = t1.get_fdata(dtype="f4")
    nib.save(nib.Nifti1Image((voxels * 255 / voxels.max()).astype("u1"), t1.affine), "t1_u8.nii.gz")
    nib.save(nib.Nifti1Image(voxels, t1.affine), "t1_f32.nii.gz")
    atlas: Any = nib.load(args.atlas)
    labels = np.asarray(atlas.dataobj).astype("i2")
    i, j, _ = np.indices(labels.shape)
    nib.save(
        nib.Nifti1Image(np.where(labels > 0, 4 * labels + i // 13 % 2 + j // 17 % 2 * 2, 0).astype("i2"), atlas.affine),
        "atlas.nii.gz",
    )
    for name, source, ending, scale, options in [
        ("T1 i16 .nii.gz x2", args.t1, "nii.gz", 2, {}),
        ("T1 u8 .nii.gz x2", "t1_u8.nii.gz", "nii.gz", 2, {}),
        ("T1 f32 .nii.gz x1.5", "t1_f32.nii.gz", "nii.gz", 1.5, {}),
        ("T1 f32 .nii.gz /2", "t1_f32.nii.gz", "nii.gz", 0.5, {}),
        ("CT .nii.gz x2 to .nii", args.ct, "nii", 2, {}),
        ("4D series .nii.gz x2", args.series, "nii.gz", 2, {"series": True}),
        ("400-label atlas x2", "atlas.nii.gz", "nii.gz", 2, {"labels": True}),
    ]:
        yield Job(name, source, ending, f"resize IN OUT --scale {scale}", volume_peers(scale, **options))


def rotation_jobs(args: argparse.Namespace) -> Iterator[Job]:
    """On the two volumes that `volume_jobs` has made of the T1 and the atlas."""

    def simpleitk(how: int, source: str, output: str) -> None:
        reference = sitk.ImageFileReader()
        reference.SetFileName("rotated.nii.gz")
        reference.ReadImageInformation()
        grid = reference.GetOrigin(), reference.GetSpacing(), reference.GetDirection()
        image = sitk.Resample(sitk.ReadImage(source), reference.GetSize(), sitk.Transform(), how, *grid)
        sitk.WriteImage(image, output, compressionLevel=1)

    t1: Any = nib.load(args.t1)
    shape, steps = np.array([220, 260, 220]), 0.9 * nib.eulerangles.euler2mat(*np.radians([15, 10, 5]))
    centre = nib.affines.apply_affine(t1.affine, (np.array(t1.shape) - 1) / 2)
    affine = nib.affines.from_matvec(steps, centre - steps @ (shape - 1) / 2)
    nib.save(nib.Nifti1Image(np.zeros(shape, "u1"), affine), "rotated.nii.gz")
    for name, source, ending, how in [
        ("T1 f32 .nii.gz onto a rotated grid, to .nii", "t1_f32.nii.gz", "nii", sitk.sitkLinear),
        ("400-label atlas onto a rotated grid", "atlas.nii.gz", "nii.gz", sitk.sitkNearestNeighbor),
    ]:
        yield Job(name, source, ending, "resize IN OUT --like rotated.nii.gz", {"SimpleITK": partial(simpleitk, how)})


def write_series(folder: str, ct: Any, count: int) -> None:
    """Uncompressed CT slices 1 mm apart, which repeat those of the NIfTI volume `ct`."""
    os.mkdir(folder)
    stored = (np.asarray(ct.dataobj).T + 1024).clip(0, 4095).astype("u2")
    for index in range(count):
        image = pydicom.Dataset()
        image.set_pixel_data(stored[index % len(stored)], "MONOCHROME2", 12)
        image.SOPClassUID, image.SeriesInstanceUID, image.Modality = pydicom.uid.CTImageStorage, "1.2.3", "CT"
        image.ImagePositionPatient, image.ImageOrientationPatient = [0, 0, index], [1, 0, 0, 0, 1, 0]
        image.PixelSpacing = [f"{size:.6f}" for size in ct.header.get_zooms()[1::-1]]
        image.RescaleSlope, image.RescaleIntercept = 1, -1024
        image.save_as(f"{folder}/{index}.dcm", enforce_file_format=True)


def dicom_jobs(args: argparse.Namespace) -> Iterator[Job]:
    def simpleitk(source: str, output: str) -> None:
        image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source))
        size = [round(n * step) for n, step in zip(image.GetSize(), image.GetSpacing())]
        origin = image.TransformContinuousIndexToPhysicalPoint([(1 / step - 1) / 2 for step in image.GetSpacing()])
        result = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, origin, [1] * 3, image.GetDirection())
        affine = np.diag([-1, -1, 1, 1]) @ nib.affines.from_matvec(np.reshape(image.GetDirection(), (3, 3)), origin)
        nib.save(nib.Nifti1Image(sitk.GetArrayViewFromImage(result).T, affine), output)

    write_series("series", nib.load(args.ct), 300)
    peers: dict[str, Peer] = {"SimpleITK with nibabel": simpleitk}
    yield Job("300 DICOM slices to 1 mm .nii.gz", "series", "nii.gz", "resize IN OUT --spacing 1", peers)


def tensor_jobs(_: argparse.Namespace) -> Iterator[Job]:
    for name, shape, command, peer in [
        (
            "f32 .npy bilinear x2",
            (8, 16, 256, 256),
            "resize IN OUT --scale 2 --mode bilinear",
            tensor_peer(False, scale_factor=2, mode="bilinear"),
        ),
        (
            "f32 .npy bicubic antialiased to 224",
            (8, 3, 1000, 1500),
            "resize IN OUT --size 224 --mode bicubic --antialias",
            tensor_peer(False, size=224, mode="bicubic", antialias=True),
        ),
        (
            "f32 .npy trilinear x2",
            (1, 2, 128, 128, 128),
            "resize IN OUT --scale 2 --mode trilinear",
            tensor_peer(False, scale_factor=2, mode="trilinear"),
        ),
        (
            "grad of bilinear x2",
            (8, 16, 512, 512),
            "grad 8x16x256x256 OUT --scale 2 --grad-output IN",
            tensor_peer(True, mode="bilinear"),
        ),
        (
            "grad of trilinear x2",
            (1, 2, 256, 256, 256),
            "grad 1x2x128x128x128 OUT --scale 2 --grad-output IN",
            tensor_peer(True, mode="trilinear"),
        ),
    ]:
        np.save("x.npy", np.random.default_rng(0).random(shape, "f4"))
        yield Job(name, "x.npy", "npy", command, peer)


def argmax_jobs(_: argparse.Namespace) -> Iterator[Job]:
    def pytorch(source: str, output: str) -> None:
        scores = interpolate(torch.from_numpy(np.load(source)), scale_factor=2, mode="trilinear")
        np.save(output, scores.argmax(1, keepdim=True).to(torch.uint8).numpy())

    # Each class is highest in smooth blobs of its own, and the noise frays their borders.
    random, shape = np.random.default_rng(0), (91, 109, 91)
    blobs = interpolate(torch.from_numpy(random.standard_normal((1, 40, 7, 8, 7), "f4")), shape, mode="trilinear")
    np.save("scores.npy", 8 * blobs.numpy() + random.standard_normal((1, 40, *shape), "f4"))
    command = "resize IN OUT --scale 2 --argmax"
    yield Job("40 classes of scores x2 with argmax", "scores.npy", "npy", command, {"PyTorch": pytorch})


def measure(peer: Peer, job: Job) -> tuple[float, int]:
    """The best time in ms, and the size of the output. Slow contenders get fewer runs."""
    output, times = Path(f"out.{job.ending}"), list[float]()
    while len(times) < 2 or (len(times) < 9 and sum(times) < 1.5):
        shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        times.append(timeit.timeit(partial(peer, job.source, str(output)), number=1))
        if times[0] > 3:
            break
    return 1e3 * min(times), sum(file.stat().st_size for file in (output.iterdir() if output.is_dir() else [output]))


def size_when_nibabel_saves(path: str) -> int:
    """Of the same voxels: an antialiased or voted result compresses differently from the peers'."""
    nib.save(nib.load(path), "again.nii.gz")
    return os.path.getsize("again.nii.gz")


def run_upsamp(program: str, command: str, source: str, output: str) -> None:
    subprocess.run(
        [program, *({"IN": source, "OUT": output}.get(word, word) for word in command.split()), "-q"], check=True
    )


def time_of_baseline(program: str, job: Job) -> str:
    try:
        return f"baseline {measure(partial(run_upsamp, program, job.command), job)[0]:.0f}"
    except subprocess.CalledProcessError:
        return "baseline refuses"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("upsamp", "--photo", "--screenshot", "--t1", "--ct", "--series", "--atlas"):
        parser.add_argument(name, type=os.path.abspath, **dict[str, Any]({"required": True} if name[0] == "-" else {}))
    parser.add_argument("--only", default="", help="run the jobs whose name holds one of these comma-separated words")
    parser.add_argument("--baseline", type=os.path.abspath, help="another build of upsamp, to list beside the peers")
    args = parser.parse_args()
    pyvips.cache_set_max(0)
    print(
        "| job | upsamp, ms | fastest peer, ms | ratio | file size ratio | other peers, ms |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chdir(folder)
        groups = picture_jobs, volume_jobs, rotation_jobs, dicom_jobs, tensor_jobs, argmax_jobs
        for job in (job for jobs in groups for job in jobs(args)):
            if any(word in job.name for word in args.only.split(",")):
                time, size = measure(partial(run_upsamp, args.upsamp, job.command), job)
                nibabel_size = size_when_nibabel_saves(f"out.{job.ending}") if job.ending == "nii.gz" else 0
                baseline = [time_of_baseline(args.baseline, job)] if args.baseline else []
                results = {name: measure(peer, job) for name, peer in job.peers.items()}
                best, *others = sorted(results, key=lambda name: results[name])
                usual_size = nibabel_size or results[best][1]
                rest = ", ".join([*(f"{name} {results[name][0]:.0f}" for name in others), *baseline])
                print(
                    f"| {job.name} | {time:.0f} | {best} {results[best][0]:.0f} | {results[best][0] / time:.1f}x | {size / usual_size:.2f} | {rest} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
