"""Living in somebody else's process: threads, forks, signals and imports."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import upsamp
from support import FIXTURES, assert_same, noise

on_unix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(script: str, *arguments: object) -> str:
    line = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_other_threads_run_during_a_call() -> None:
    x, out, seen = noise((2000, 2000)) + 1, np.zeros((4000, 4000), "f4"), set()
    thread = threading.Thread(target=upsamp.resize, args=[x], kwargs={"scale": 2, "out": out, "threads": 1})
    thread.start()
    while thread.is_alive():
        seen.add((bool(out[0, 0]), bool(out[-1, -1])))
    assert (True, False) in seen


def test_calls_from_many_threads_do_not_disturb_each_other() -> None:
    jobs = [(noise((40 + 90 * (n % 6), 500)), [None, 1, 2][n % 3], 1 + n % 5 / 2) for n in range(60)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: upsamp.resize(job[0], threads=job[1], scale=job[2]), jobs))
    for (x, _, scale), result in zip(jobs, results, strict=True):
        assert_same(result, upsamp.resize(x, scale=scale))


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_one_thread_starts_no_other() -> None:
    script = """
        import os, sys, numpy, upsamp
        before = len(os.listdir("/proc/self/task"))
        upsamp.resize(numpy.random.rand(900, 900), scale=2, threads=1)
        upsamp.load(sys.argv[1], scale=8, threads=1)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert python(script, FIXTURES / "photo.png") == "0\n"


@on_unix
def test_children_that_are_forked_during_a_call_can_resize() -> None:
    script = """
        import os, sys, threading, numpy, upsamp
        arrays = [numpy.random.rand(side, side) for side in (20, 200, 1400)]

        def everything():
            results = [upsamp.resize(x, scale=2, threads=threads) for x in arrays for threads in (None, 2)]
            return results + [upsamp.load(sys.argv[1], scale=4).array]

        def fork(depth):
            if child := os.fork():
                return os.waitpid(child, 0)[1] == 0
            is_right = all(map(numpy.array_equal, everything(), expected)) and (depth == 0 or fork(depth - 1))
            os._exit(0 if is_right else 1)

        def keep_busy():
            while True:
                everything()

        expected = everything()
        threading.Thread(target=keep_busy, daemon=True).start()
        print([fork(1) for _ in range(3)])
    """
    assert python(script, FIXTURES / "photo.png") == "[True, True, True]\n"


@on_unix
@pytest.mark.parametrize("threads", [None, 1])
def test_ctrl_c_stops_a_resize_and_the_next_one_works(threads: int | None) -> None:
    script = f"""
        import os, signal, threading, numpy, upsamp
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = numpy.broadcast_to(numpy.random.rand(1000, 1000) + 1, (1, 10_000, 1000, 1000))
        out = numpy.zeros((1, 10_000, 4, 4))

        def press():
            while not out.any():
                pass
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=press).start()
        keywords = dict(size=4, mode="lanczos", limit="1TiB", threads={threads})
        try:
            upsamp.resize(x, out=out, **keywords)
        except KeyboardInterrupt:
            print(out.all(), upsamp.resize(x[:, :10], **keywords).all())
    """
    assert python(script) == "False True\n"


@on_unix
@pytest.mark.parametrize("way", ["call", "command"])
def test_ctrl_c_leaves_no_file(tmp_path: Path, way: str) -> None:
    call = "import sys, upsamp; upsamp.resize_file(*sys.argv[1:], scale=400, mode='lanczos')"
    start = ["-c", call] if way == "call" else ["-m", "upsamp", "resize", "--scale=400", "--mode=lanczos"]
    line = [sys.executable, *start, str(FIXTURES / "photo.png"), str(tmp_path / "huge.png")]
    with subprocess.Popen(line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:  # noqa: PLW1509
        while not any(tmp_path.iterdir()):
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
    assert (process.returncode, list(tmp_path.iterdir())) == (-signal.SIGINT, [])


def test_the_command_imports_nothing_heavy_and_passes_its_status_on() -> None:
    script = """
        import sys
        from upsamp.__main__ import main
        print(main(), {"numpy", "torch", "dask"} & set(sys.modules))
    """
    assert python(script, "info", "nowhere.png") == "1 set()\n"


def test_the_calls_need_nothing_but_numpy() -> None:
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["torch", "dask", "typing_extensions"]))
        import upsamp
        print(upsamp.resize([0.5, 2.5], scale=2).tolist())
    """
    assert python(script) == "[0.5, 1.0, 2.0, 2.5]\n"
