"""Times whole jobs, file to file, through upsamp and through its peers, in one run.

upsamp, niimath and mrgrid are timed as processes. Libraries are timed warm, without Python's start-up,
on all the threads that they can use. Files go to /dev/shm, and the best of a few runs counts.
With UPSAMP_SIMD=avx2, the peers are held to AVX2 as well. The jobs are in race_jobs/.
"""

import argparse
import importlib
import os
import shutil
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from race_jobs import Job, Peer

GROUPS = ["pictures", "volumes", "tensors"]
# Contenders take turns, so that a busy moment of the machine does not fall on one alone.
TURNS = 6
FAR_BEHIND = 1.3
HIGHWAY_AVX512_TARGETS = 0x1FF
# The peers read these as they are imported.
AVX2_ONLY = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "OPENCV_IPP": "avx2",
    "VIPS_VECTOR": str(HIGHWAY_AVX512_TARGETS),
}


def remove_outputs() -> None:
    for path in Path().glob("out.*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def measure(peer: Peer, job: Job, seconds: float) -> tuple[float, int]:
    """The best time in ms of as many runs as fit in `seconds`, and the size of the output."""
    source, output, times = job.source(), Path(f"out.{job.ending}").absolute(), list[float]()
    while not times or sum(times) < seconds:
        remove_outputs()
        times.append(timeit.timeit(partial(peer, source, str(output)), number=1))
    return 1e3 * min(times), sum(file.stat().st_size for file in (output.iterdir() if output.is_dir() else [output]))


def take_turns(contenders: dict[str, Peer], job: Job, seconds: float) -> dict[str, tuple[float, int]]:
    """Each one's best. A peer that is far behind the other peers after two turns gets no more."""
    best: dict[str, tuple[float, int]] = {}
    for turn in range(TURNS):
        for name, contender in contenders.items():
            if turn < 2 or name not in job.peers or best[name][0] < FAR_BEHIND * min(best[n][0] for n in job.peers):
                found = measure(contender, job, seconds / TURNS)
                best[name] = min(found, best.get(name, found))
    return best


def size_when_nibabel_saves(path: str) -> int:
    """Of the same voxels: an antialiased or voted result compresses differently from the peers'."""
    import nibabel as nib

    nib.save(nib.load(path), "again.nii.gz")
    return os.path.getsize("again.nii.gz")


def run_upsamp(program: str, command: str, source: str, output: str) -> None:
    words = ({"IN": source, "OUT": output}.get(word, word) for word in command.split())
    subprocess.run([program, *words, "-q"], check=True)


def is_able(peer: Peer, job: Job) -> bool:
    try:
        return measure(peer, job, 0)[1] > 0
    except subprocess.CalledProcessError:
        return False


def race(job: Job, args: argparse.Namespace) -> list[str]:
    """The job's row of the table."""
    ours, asides = partial(run_upsamp, args.upsamp, job.command), dict(job.asides)
    if args.baseline and is_able(baseline := partial(run_upsamp, args.baseline, job.command), job):
        asides["baseline"] = baseline
    results = take_turns({**job.peers, **asides, "upsamp": ours}, job, args.seconds)
    time, size = results["upsamp"]
    nibabel_size = size_when_nibabel_saves(f"out.{job.ending}") if job.ending == "nii.gz" else 0
    best, *others = sorted(job.peers, key=lambda name: results[name])
    best_time, best_size = results[best]
    rest = ", ".join(f"{name} {results[name][0]:.1f}" for name in [*others, *asides])
    ratios = f"{best_time / time:.2f}x", f"{size / (nibabel_size or best_size):.2f}"
    return [job.name, f"{time:.1f}", f"{best} {best_time:.1f}", *ratios, rest]


def chosen_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for group in [args.group] if args.group else GROUPS:
        jobs = importlib.import_module(f"race_jobs.{group}").jobs(args)
        yield from (job for job in jobs if any(word in job.name for word in args.only.split(",")))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("upsamp", "--photo", "--screenshot", "--t1", "--ct", "--series", "--atlas"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--group", choices=GROUPS, help="run these jobs alone, which need only their own peers")
    parser.add_argument("--only", default="", help="run the jobs whose name holds one of these comma-separated words")
    parser.add_argument("--baseline", type=os.path.abspath, help="another build of upsamp, to list beside the peers")
    parser.add_argument("--keep", type=os.path.abspath, help="work in this folder, and reuse the inputs that it holds")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to repeat each contender")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    if os.environ.get("UPSAMP_SIMD") == "avx2":
        os.environ.update(AVX2_ONLY)
    print("| job | upsamp, ms | fastest peer, ms | ratio | file size ratio | other peers, ms |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        os.makedirs(args.keep or scratch, exist_ok=True)
        os.chdir(args.keep or scratch)
        for job in chosen_jobs(args):
            print("|", " | ".join(race(job, args)), "|", flush=True)


if __name__ == "__main__":
    main()
