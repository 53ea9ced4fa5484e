"""From source to a module."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import _native, frontends
from . import cache as bundles
from .errors import CompileWarning
from .runtime import Module, default_device

_OWN_DEVICE_LIBS = Path(__file__).parent / "lib"
_SUFFIXES = (".mlir", ".mlirbc", ".onnx")
# A type of the torch dialect, outside a comment.
_TORCH_TYPE = re.compile(rb"^[^/\n]*!torch\.", re.MULTILINE)


class Generated(str):
    """Linalg that rcc wrote. The user cannot act on remarks about it, so they only go to the log."""


def compile(
    source: str | bytes | os.PathLike[str],
    target: str | Sequence[str] = "native",
    *,
    device: str | None = None,
    device_libs: str | os.PathLike[str] | None = None,
    object_dirs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    cache: bool = True,
) -> Module:
    """Compiles MLIR in the linalg or torch dialect, or an ONNX file. The last two need torch-mlir.

    `source` is MLIR's text or bytecode, or the path of a .mlir, .mlirbc or .onnx file.
    `target` names chips or products, as `rcc --target` does. "native" means the chips of `device`.
    `device_libs` is the folder of ocml.bc. By default the usual places are tried, then rcc's own copy.
    `object_dirs` are searched for the objects of users' kernels, after the source's own folder.
    """
    names = target.split(",") if isinstance(target, str) else list(target)
    targets = _native.resolve_targets(names, device or default_device())
    if isinstance(source, str) and "\n" not in source and source.lower().endswith(_SUFFIXES):
        source = Path(source)
    name, linalg, blobs = _read(source)
    folders = [object_dirs] if isinstance(object_dirs, (str, os.PathLike)) else list(object_dirs)
    objects = _native.find_objects(name, linalg, folders) if cache else []
    entry, contents = None, bundles.digests(objects)
    if cache:
        weights = [hashlib.sha256(it).hexdigest() for it in blobs.values()]
        library = bundles.device_library_digest(device_libs, _OWN_DEVICE_LIBS)
        entry = bundles.entry(linalg, (targets, library, weights, contents))
    if entry and (module := bundles.read(entry)):
        return module

    # The compiler takes the source out of the list, so that its weights can be freed.
    held = [linalg]
    del linalg
    bundle, diagnostics = _native.compile(
        name, held, _drain(blobs), targets, device_libs, _OWN_DEVICE_LIBS, folders
    )
    while diagnostics and (isinstance(source, Generated) or _is_onnx(source)):
        logging.getLogger("rcc").info("%s", diagnostics.pop(0))
    for diagnostic in diagnostics:
        warnings.warn(CompileWarning(diagnostic), stacklevel=2)
    # A hit would silence the warnings. An object may have been rebuilt meanwhile.
    if entry and not diagnostics and bundles.digests(objects) == contents:
        bundles.write(entry, bundle)
    return Module(bundle)


def _is_onnx(source: object) -> bool:
    return isinstance(source, os.PathLike) and Path(source).suffix.lower() == ".onnx"


def _read(source: str | bytes | os.PathLike[str]) -> tuple[str, bytes, dict[str, Any]]:
    """A name for diagnostics, the source in the linalg dialect, and any blobs that it only names."""
    if isinstance(source, os.PathLike):
        path = Path(source)
        name = str(path).encode(errors="replace").decode()
        if _is_onnx(path):
            return name, *frontends.from_onnx(path)
        data = path.read_bytes()
    else:
        name, data = "<source>", source.encode() if isinstance(source, str) else source
    # The plain search spares a network's weights the far slower regular expression.
    is_torch = b"!torch." in data and _TORCH_TYPE.search(data)
    return (name, *frontends.from_torch_dialect(data)) if is_torch else (name, data, {})


def _drain(blobs: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Frees each blob once the compiler has its copy."""
    while blobs:
        name, blob = blobs.popitem()
        yield name, bytes(blob)
