"""Resizes pictures, medical volumes and tensors with PyTorch's operators, forward and backward.

    y = upsamp.resize(x, size=(224, 224), mode="cubic", antialias=True)
    scan = upsamp.load("ct.nii.gz", orient="RAS", spacing=1.5)
    upsamp.save("small.nii.gz", scan)
    upsamp.resize_file("in.png", "out.png", scale=2)

Keywords are the flags of the `upsamp` command, and give its results bit for bit.
"""

import os

from . import _native
from ._native import UpsampWarning

__all__ = ["Image", "UpsampWarning", "grad", "load", "resize", "resize_file", "save"]
__version__ = _native.VERSION

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)

# The command starts here too, and importing NumPy or even `typing` takes longer than most of its jobs.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import torch as torch
    from ._calls import grad, load, resize, resize_file, save
    from ._image import Image
else:

    def __getattr__(name: str) -> object:
        if name == "torch":
            import importlib

            return importlib.import_module(".torch", __name__)
        if name not in __all__:
            raise AttributeError(f"module 'upsamp' has no attribute {name!r}")
        from . import _calls

        return globals().setdefault(name, getattr(_calls, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
