"""Medical volumes against nibabel with PyTorch, SimpleITK, medrs, niimath and mrgrid."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import medrs
import nibabel as nib
import numpy as np
import pydicom
import SimpleITK as sitk
import torch
from torch.nn.functional import interpolate

from . import Job, Peer, Source, given, made

ROTATED = "rotated.nii.gz"


def resizing_peers(scale: float, ending: str, labels: bool = False, series: bool = False) -> dict[str, Peer]:
    def nibabel(source: str, output: str) -> None:
        image: Any = nib.load(source)
        data = np.asarray(image.dataobj).T
        x = torch.from_numpy(data.astype("f4", copy=False)).reshape(1, -1, *data.shape[-3:])
        y = interpolate(x, scale_factor=scale, mode="nearest" if labels else "trilinear")
        result = (y if data.dtype.kind == "f" else y.round_()).numpy().astype(data.dtype, copy=False)
        result = result.reshape(*data.shape[:-3], *y.shape[2:]).T
        np.save(output, result) if output.endswith("npy") else nib.save(nib.Nifti1Image(result, image.affine), output)

    def with_medrs(source: str, output: str) -> None:
        image = medrs.load(source)
        image = image.resample_to_shape([int(n * scale) for n in image.shape], "nearest" if labels else "trilinear")
        np.save(output, image.to_numpy_native()) if output.endswith("npy") else image.save(output)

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
        flags = f"-scale {scale} -interp {'nearest' if labels else 'linear'} -oversample 1 -quiet -force"
        subprocess.run(["mrgrid", source, "regrid", output, *flags.split()], check=True, capture_output=True)

    peers: dict[str, Peer] = {"nibabel with PyTorch": nibabel}
    if not series:
        peers["medrs"] = with_medrs
    if ending != "npy":
        peers |= {"niimath": niimath, "mrgrid": mrgrid} | ({} if series else {"SimpleITK": simpleitk})
    return peers


def derived(path: str, original: Source, change: Callable[[np.ndarray], np.ndarray]) -> Source:
    def write(path: str) -> None:
        image: Any = nib.load(original())
        nib.save(nib.Nifti1Image(change(image.get_fdata(dtype="f4")), image.affine), path)

    return made(path, write)


def split_in_four(labels: np.ndarray) -> np.ndarray:
    i, j, _ = np.indices(labels.shape)
    return np.where(labels > 0, 4 * labels + i // 13 % 2 + j // 17 % 2 * 2, 0).astype("i2")


def write_rotated_grid(t1: Any, path: str) -> None:
    shape, steps = np.array([220, 260, 220]), 0.9 * nib.eulerangles.euler2mat(*np.radians([15, 10, 5]))
    centre = nib.affines.apply_affine(t1.affine, (np.array(t1.shape) - 1) / 2)
    affine = nib.affines.from_matvec(steps, centre - steps @ (shape - 1) / 2)
    nib.save(nib.Nifti1Image(np.zeros(shape, "u1"), affine), path)


def rotation_jobs(t1: Source, atlas: Source) -> Iterator[Job]:
    def simpleitk(how: int, source: str, output: str) -> None:
        reference = sitk.ImageFileReader()
        reference.SetFileName(ROTATED)
        reference.ReadImageInformation()
        grid = reference.GetOrigin(), reference.GetSpacing(), reference.GetDirection()
        image = sitk.Resample(sitk.ReadImage(source), reference.GetSize(), sitk.Transform(), how, *grid)
        sitk.WriteImage(image, output, compressionLevel=1)

    def with_grid(source: Source) -> str:
        made(ROTATED, lambda path: write_rotated_grid(nib.load(t1()), path))()
        return source()

    for name, source, ending, how in [
        ("T1 f32 .nii.gz onto a rotated grid, to .nii", t1, "nii", sitk.sitkLinear),
        ("400-label atlas onto a rotated grid", atlas, "nii.gz", sitk.sitkNearestNeighbor),
    ]:
        peers: dict[str, Peer] = {"SimpleITK": partial(simpleitk, how)}
        yield Job(name, partial(with_grid, source), ending, f"resize IN OUT --like {ROTATED}", peers)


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


def dicom_jobs(ct: Source) -> Iterator[Job]:
    def simpleitk(source: str, output: str) -> None:
        image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source))
        size = [round(n * step) for n, step in zip(image.GetSize(), image.GetSpacing())]
        origin = image.TransformContinuousIndexToPhysicalPoint([(1 / step - 1) / 2 for step in image.GetSpacing()])
        result = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, origin, [1] * 3, image.GetDirection())
        affine = np.diag([-1, -1, 1, 1]) @ nib.affines.from_matvec(np.reshape(image.GetDirection(), (3, 3)), origin)
        nib.save(nib.Nifti1Image(sitk.GetArrayViewFromImage(result).T, affine), output)

    series = made("series", lambda folder: write_series(folder, nib.load(ct()), 300))
    peers: dict[str, Peer] = {"SimpleITK with nibabel": simpleitk}
    yield Job("300 DICOM slices to 1 mm .nii.gz", series, "nii.gz", "resize IN OUT --spacing 1", peers)


def jobs(args: argparse.Namespace) -> Iterator[Job]:
    t1, ct = given(args.t1, "--t1"), given(args.ct, "--ct")
    # Saved anew, since medrs refuses a header with extensions.
    t1_i16 = derived("t1_i16.nii.gz", t1, lambda voxels: voxels.astype("i2"))
    t1_u8 = derived("t1_u8.nii.gz", t1, lambda voxels: (voxels * 255 / voxels.max()).astype("u1"))
    t1_f32 = derived("t1_f32.nii.gz", t1, lambda voxels: voxels)
    atlas = derived("atlas.nii.gz", given(args.atlas, "--atlas"), split_in_four)
    for name, source, ending, scale, options in [
        ("T1 i16 .nii.gz x2", t1_i16, "nii.gz", 2, {}),
        ("T1 u8 .nii.gz x2", t1_u8, "nii.gz", 2, {}),
        ("T1 f32 .nii.gz x1.5", t1_f32, "nii.gz", 1.5, {}),
        ("T1 f32 .nii.gz /2", t1_f32, "nii.gz", 0.5, {}),
        ("T1 i16 .nii.gz x1.5 to .npy", t1_i16, "npy", 1.5, {}),
        ("CT .nii.gz x2 to .nii", ct, "nii", 2, {}),
        ("4D series .nii.gz x2", given(args.series, "--series"), "nii.gz", 2, {"series": True}),
        ("400-label atlas x2", atlas, "nii.gz", 2, {"labels": True}),
    ]:
        yield Job(name, source, ending, f"resize IN OUT --scale {scale}", resizing_peers(scale, ending, **options))
    yield from rotation_jobs(t1_f32, atlas)
    yield from dicom_jobs(ct)
