"""A user's own kernel, and the cache of modules that have one."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rcc

CLANG = Path(os.environ.get("LLVM_SYS_221_PREFIX", "/usr/lib/llvm-22"), "bin/clang")
SOURCE = """
func.func private @fill() -> tensor<1xi32> attributes {rcc.kernel = {
  object = "fill.bc", workgroup_size = [1], workgroups = affine_map<() -> (1)>}}
func.func @main() -> tensor<1xi32> {
  %y = call @fill() : () -> tensor<1xi32>
  return %y : tensor<1xi32>
}"""


def build(folder: Path, value: int) -> None:
    folder.mkdir(exist_ok=True)
    kernel = f'extern "C" __attribute__((global)) void fill(int *y) {{ *y = {value}; }}'
    flags = ["-x", "hip", "--offload-arch=gfx1100", "--offload-device-only", "-nogpuinc", "-nogpulib"]
    command = [str(CLANG), *flags, "-c", "-emit-llvm", "-", "-o", str(folder / "fill.bc")]
    subprocess.run(command, input=kernel.encode(), check=True)


def test_the_cache_notices_a_changed_or_shadowed_object(tmp_path: Path, cache_folder: Path) -> None:
    source, objects = tmp_path / "main.mlir", tmp_path / "objects"
    source.write_text(SOURCE)
    with pytest.raises(rcc.CompileError, match="cannot find the object"):
        rcc.compile(source)
    for folder, value, entries in [(objects, 1, 1), (objects, 2, 2), (objects, 1, 2), (tmp_path, 3, 3)]:
        build(folder, value)
        np.testing.assert_array_equal(rcc.compile(source, object_dirs=objects).load()(), [value])
        assert len(list(cache_folder.glob("*.vmfb"))) == entries
