"""Bundles on disk, named by a hash of everything that went into them.

The cache only ever saves time: an entry that is damaged or cannot be written is a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from . import _native
from .errors import RunError
from .runtime import Module

MAX_BYTES = 4 << 30


def entry(source: bytes, settings: object) -> Path:
    """Where the bundle for this source and these settings belongs."""
    # Two builds of one version may compile differently.
    build = Path(_native.__file__).stat()
    digest = hashlib.sha256(repr((_native.VERSION, build.st_size, build.st_mtime_ns, settings)).encode())
    digest.update(source)
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rcc")
    return Path(os.environ.get("RCC_CACHE_DIR") or usual, f"{digest.hexdigest()}.vmfb")


def device_library_digest(folder: str | os.PathLike[str] | None, fallback: Path) -> str | None:
    """A hash of the ocml.bc and ockl.bc that a compilation would link, or None if it would find none."""
    library = _native.find_device_library(folder, fallback)
    return repr(digests([library, library.with_name("ockl.bc")])) if library else None


def digests(files: list[Path]) -> list[str | None]:
    """A hash of each file, or None for one that cannot be read."""

    def digest(file: Path) -> str | None:
        with contextlib.suppress(OSError):
            return hashlib.sha256(file.read_bytes()).hexdigest()
        return None

    return [digest(file) for file in files]


def read(path: Path) -> Module | None:
    """The module in an entry, if there is a sound one."""
    try:
        module = Module.from_file(path)
    except (OSError, RunError):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return module


def write(path: Path, bundle: bytes) -> None:
    """Fills an entry, and evicts those used longest ago if the cache has outgrown MAX_BYTES."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _native.write_file(path, bundle)
        total = 0
        for file in sorted(path.parent.glob("[0-9a-f]" * 64 + ".vmfb"), key=os.path.getmtime, reverse=True):
            total += file.stat().st_size
            if total > MAX_BYTES:
                file.unlink()
