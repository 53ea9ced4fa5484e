"""The compiler's C library shares a process with torch-mlir, which has an LLVM and an MLIR of its own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rcc
from conftest import BUILD, ROOT

SCRIPT = """
import ctypes, os, sys
library, source, bundle, first = sys.argv[1:]
# The worst case: each library offers its symbols to the other.
sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)

def use_torch_mlir():
    from torch_mlir import ir, passmanager
    with ir.Context():
        module = ir.Module.parse("func.func @f() { %unused = arith.constant 1 : i32  return }")
        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        assert "constant" not in str(module)

def use_rcc():
    rcc, out, size = ctypes.CDLL(library, os.RTLD_GLOBAL), ctypes.c_void_p(), ctypes.c_size_t()
    options = (ctypes.c_char_p * 1)(b"--target=gfx1100")
    assert rcc.rcc_compile_file(source.encode(), options, ctypes.c_size_t(1), ctypes.byref(out)) == 0
    rcc.rcc_compilation_output.restype = ctypes.c_void_p
    start = rcc.rcc_compilation_output(out, ctypes.byref(size))
    open(bundle, "wb").write(ctypes.string_at(start, size.value))

for use in [use_rcc, use_torch_mlir, use_rcc, use_torch_mlir][first == "torch-mlir" :]:
    use()
"""


@pytest.mark.parametrize("first", ["torch-mlir", "rcc"])
def test_both_work_whichever_is_loaded_first(first: str, tmp_path: Path) -> None:
    paths = BUILD / "librcc_compile.so", ROOT / "runtime/c/examples/blur.mlir", tmp_path / "blur.vmfb"
    subprocess.run([sys.executable, "-c", SCRIPT, *paths, first], check=True)
    image = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    assert rcc.Module.from_file(paths[2]).load()(image).ravel().tolist() == [45, 54, 81, 90]
