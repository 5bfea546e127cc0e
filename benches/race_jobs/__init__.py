"""The jobs of race.py. Each module here has a function `jobs`, which lists its rows of the table."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

Peer = Callable[[str, str], object]
"""Does a job, given the paths of its input and output."""

Source = Callable[[], str]
"""Gives the path of an input. It is called only if a job that needs the input is run."""


@dataclass
class Job:
    name: str
    source: Source
    ending: str
    command: str
    """The arguments of upsamp, with IN and OUT for the paths."""
    peers: dict[str, Peer]
    asides: dict[str, Peer] = field(default_factory=dict)
    """Contenders that do an easier job. They are listed, but the ratio leaves them out."""


def made(path: str, write: Callable[[str], object]) -> Source:
    """An input that `write` makes, unless an earlier job or run has."""

    def source() -> str:
        if not os.path.exists(path):
            write(path)
        return path

    return source


def given(path: str | None, flag: str) -> Source:
    """An input that the command line names."""

    def source() -> str:
        if path is None:
            raise SystemExit(f"this job needs {flag}")
        return path

    return source
