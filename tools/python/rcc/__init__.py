"""Compiles convolutional networks for AMD GPUs, and runs them.

    module = rcc.compile(Path("net.mlir"), target="gfx1100")
    logits = module.load("hip")(image)

With PyTorch installed, `torch.compile(net, backend="rcc")` works too.
"""

from ._native import VERSION as __version__  # noqa: N811
from ._native import Diagnostic
from .compiler import compile
from .errors import CompileError, CompileWarning, Error, FrontEndError, RunError
from .runtime import Context, Executable, Module, Program

__all__ = [
    "CompileError",
    "CompileWarning",
    "Context",
    "Diagnostic",
    "Error",
    "Executable",
    "FrontEndError",
    "Module",
    "Program",
    "RunError",
    "__version__",
    "compile",
]
