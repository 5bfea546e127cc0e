"""Answers each job that a Rust benchmark sends with the best time of each peer that can do it, in ms."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

TYPES = {"u8": "u1", "u16": "u2", "i16": "i2", "f32": "f4", "f64": "f8"}
LAUNCHES = 10
OPENCV_MOST_CHANNELS = 128


@dataclass
class Job:
    threads: int
    dtype: str
    planes: int
    channels: int
    source: list[int]
    size: list[int]
    mode: str
    antialias: bool
    backward: bool

    def noise(self, lengths: list[int]) -> np.ndarray:
        shape = (self.planes, *lengths, self.channels)
        return np.resize(np.random.default_rng(0).integers(0, 256, 100_003).astype(TYPES[self.dtype]), shape)


def best_ms(run: Callable[[], object]) -> float:
    begun, times = time.perf_counter(), list[float]()
    while len(times) < (1 if sum(times) > 1 else 3) or time.perf_counter() - begun < 0.06:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def pytorch(job: Job, device: str) -> tuple[Callable[[torch.Tensor], torch.Tensor], torch.Tensor]:
    """The pass, and the tensor that it reads."""
    prefix = ["", "bi", "tri"][len(job.size) - 1] if job.mode in ("Linear", "Cubic") else ""
    mode = prefix + job.mode.lower().replace("exact", "-exact")
    forward = partial(torch.nn.functional.interpolate, size=job.size, mode=mode, antialias=job.antialias)
    x = torch.from_numpy(job.noise(job.source)).to(device)
    x = x.reshape(1, job.planes, *job.source) if job.channels == 1 else x.movedim(-1, 1)
    if not job.backward:
        return forward, x
    y = forward(x.requires_grad_())
    return lambda g: torch.autograd.grad(y, x, g, retain_graph=True)[0], torch.rand_like(y)


def opencv(job: Job) -> Callable[[], object] | None:
    import cv2

    enlarges = all(m >= n for n, m in zip(job.source, job.size, strict=True))
    divides = all(n % m == 0 for n, m in zip(job.source, job.size, strict=True))
    how = {
        "Nearest": cv2.INTER_NEAREST,
        "NearestExact": cv2.INTER_NEAREST_EXACT,
        "Linear": cv2.INTER_LINEAR if enlarges or not job.antialias else None,
        "Cubic": None if job.antialias else cv2.INTER_CUBIC,
        "Area": cv2.INTER_AREA if divides else None,
    }.get(job.mode)
    if how is None or job.backward or len(job.size) != 2 or job.channels > OPENCV_MOST_CHANNELS:
        return None
    cv2.setNumThreads(job.threads)
    pairs = list(zip(job.noise(job.source), job.noise(job.size), strict=True))
    return lambda: [cv2.resize(x, job.size[::-1], y, interpolation=how) for x, y in pairs]


def on_cpu(job: Job) -> dict[str, float]:
    times = {"OpenCV": best_ms(run)} if (run := opencv(job)) else {}
    torch.set_num_threads(job.threads)
    try:
        operator, x = pytorch(job, "cpu")
        times["PyTorch"] = best_ms(partial(operator, x))
    except (NotImplementedError, RuntimeError, ValueError):
        pass  # It lacks this mode for this type or rank.
    return times


def on_gpu(job: Job) -> dict[str, float]:
    if not torch.cuda.is_available():
        return {}

    def queued_ms(run: Callable[[], object]) -> float:
        def launches() -> None:
            for _ in range(LAUNCHES):
                run()
            torch.cuda.synchronize()

        return best_ms(launches) / LAUNCHES

    run, x = pytorch(job, "cuda")
    y, host = run(x), x.cpu()
    large = max(x, y, key=torch.numel)
    return {
        "resident": queued_ms(partial(run, x)),
        "transferred": best_ms(lambda: run(host.cuda()).cpu()),
        "floor": queued_ms(large.clone) * (x.numel() + y.numel()) / (2 * large.numel()),
    }


for line in sys.stdin:
    asked = Job(*json.loads(line))
    print(";".join(f"{name}={ms}" for name, ms in (on_cpu if asked.threads else on_gpu)(asked).items()), flush=True)
