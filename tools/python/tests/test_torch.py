"""`torch.compile(backend="rcc")` as its users meet it. test_torch_ops.py has the single ops."""

import contextlib
import copy
import ctypes
import gc
import logging
import sys
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import rcc
import torch
from rcc.torch_backend import backend, call
from rcc.torch_backend.ops import RULES
from rcc.torch_backend.ops.table import ALL, Rule
from torch import nn
from torch.nn import functional


@pytest.fixture(autouse=True)
def wholly_on_rcc(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.setenv("RCC_TORCH_FALLBACK", "0")
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def log(monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture) -> Any:
    """Allows eager, and gives rcc's log lines so far."""
    monkeypatch.delenv("RCC_TORCH_FALLBACK")
    return lambda: [
        text for name, level, text in caplog.record_tuples if (name, level) == ("rcc", logging.WARNING)
    ]


def network() -> Any:
    layers = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6(), nn.Conv2d(8, 4, 1))
    layers(torch.randn(4, 3, 6, 6))  # Gives the batch norm statistics of its own.
    return layers.eval()


def on_rcc(function: Any, **settings: Any) -> Any:
    return torch.compile(function, backend=backend, **settings)


def same(got: Any, want: Any, **settings: Any) -> None:
    torch.testing.assert_close(got, want, **{"rtol": 1e-4, "atol": 1e-4, "equal_nan": True, **settings})


def check(function: Any, *arguments: Any, **settings: Any) -> None:
    same(on_rcc(function, **settings)(*arguments), function(*arguments), check_stride=True)


def bundles(folder: Path) -> list[rcc.Module]:
    return [rcc.Module.from_file(it) for it in folder.glob("*.vmfb")]


def test_weights_are_read_at_every_call_and_instances_share_a_bundle(cache_folder: Path) -> None:
    x = torch.randn(2, 3, 6, 6)
    for net in network(), network():
        compiled = on_rcc(net, mode="max-autotune")
        same(compiled(x), net(x))
        # PyTorch records neither change.
        net[0].weight.data.mul_(0.5)
        net[1].running_mean.numpy()[:] += 1
        same(compiled(x), net(x))
    assert len(bundles(cache_folder)) == 1


def test_options_reach_the_compiler(cache_folder: Path, log: Any) -> None:
    with torch.inference_mode():
        check(network(), torch.randn(1, 3, 6, 6), options={"device": "emu://gfx906"})
    assert [it.targets for it in bundles(cache_folder)] == [["gfx906"]]
    with pytest.raises(Exception, match="gfx9999"):
        check(torch.sin, torch.ones(2), options={"target": "gfx9999"})


@pytest.mark.parametrize(("dynamic", "count"), [(True, 1), (None, 2)])
def test_symbolic_sizes_are_dynamic(dynamic: bool | None, count: int, cache_folder: Path) -> None:
    net = nn.Sequential(network(), nn.GroupNorm(2, 4), nn.MaxPool2d(3, 2), nn.Upsample(scale_factor=1.7))
    compiled = on_rcc(net, dynamic=dynamic)
    for shape in (2, 3, 14, 18), (4, 3, 19, 15), (5, 3, 13, 22):
        x = torch.randn(shape)
        same(compiled(x), net(x))
    assert len(bundles(cache_folder)) == count


def test_numbers_may_change(cache_folder: Path) -> None:
    def function(x: Any, gain: float, count: int) -> Any:
        return functional.pad(x * gain + count, (count, 0)), x.shape[0] * count

    compiled, x = on_rcc(function, dynamic=True), torch.randn(5)
    for numbers in (0.5, 2), (-0.7, 7), (1e9, 3):
        same(compiled(x, *numbers), function(x, *numbers))
    assert len(bundles(cache_folder)) == 1


def test_a_number_that_shapes_a_tensor_may_turn_negative(log: Any) -> None:
    compiled, x = on_rcc(lambda x, count: functional.pad(x, (count, 0)), dynamic=True), torch.randn(9)
    for count in 3, -2, -3:
        same(compiled(x, count), functional.pad(x, (count, 0)))
    assert len(log()) <= 1


def test_threads_meet_new_shapes_at_once() -> None:
    net, inputs = network(), [torch.randn(batch, 3, 6, 6) for batch in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        same(list(pool.map(torch.no_grad()(on_rcc(net)), inputs)), [net(x) for x in inputs])


def test_mutation_and_aliasing_are_as_in_eager() -> None:
    def function(x: Any) -> Any:
        x[:, 1:].mul_(2)
        y = x + 1
        return y, y.T, y.clone(), y[0].split(2)[1], x[1], y.unfold(1, 2, 2), y.diagonal() * 2

    states = []
    for run in function, on_rcc(function):
        x = torch.arange(12.0).view(3, 4)
        results = run(x)
        for step, result in enumerate(results):
            result.add_(step + 1)
        states.append((x, results))
    same(*states, check_stride=True)


def test_as_strided_sees_eagers_storage(log: Any) -> None:
    def function(x: Any) -> Any:
        x[0] = 7
        return x.as_strided([2, 2], [4, 1]) + 1

    same(*(run(torch.arange(16.0).view(4, 4)[1:, ::2]) for run in (on_rcc(function), function)))


def test_strides_are_as_in_eager_and_cost_no_copy(cache_folder: Path) -> None:
    net = nn.Sequential(network(), nn.AdaptiveAvgPool2d(1)).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 6, 10).to(memory_format=torch.channels_last)
    check(lambda x: (net[0](x), net(x) + 1), x)
    (bundle,) = bundles(cache_folder)
    assert "2x6x10x3xf32" in bundle.functions["main"]
    check(lambda x, y: x * y, torch.randn(4, 6)[:, ::2].T, torch.randn(4).expand(3, 4))


def test_bytes_are_unsigned() -> None:
    check(lambda x: (x / 255, (x > 200).to(x.dtype) * 255, x // 16, x.sum()), torch.arange(256).byte())


def test_halves_are_computed_in_f32() -> None:
    x = torch.full((2, 300), 300.0, dtype=torch.float16)
    check(lambda x: (x.mean(), x.norm(), x * 1e-8, functional.layer_norm(x.cumsum(0), [2, 300])), x)


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, it: x[it][:1] * 2, 3),
        (lambda x, it: x[it], -4),
        (lambda x, it: x.gather(0, it), -1),
        (lambda x, it: x.index_select(0, it), 3),
        (lambda x, it: functional.embedding(it, x[:, None]), 3),
        (lambda x, it: functional.nll_loss(x.float().expand(2, 3), it), 3),
        (lambda x, it: x[:2] // it, 0),
        (lambda x, it: x[:2] % it, 0),
        (lambda x, it: x[:2].fmod(it), 0),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_indices_and_divisors_raise_as_in_eager(function: Any, bad: int, dynamic: bool) -> None:
    compiled, x = on_rcc(function, dynamic=dynamic), torch.tensor([10, 20, 30])
    with pytest.raises((IndexError, RuntimeError)) as expected:
        function(x, torch.tensor([1, bad]))
    same(compiled(x, torch.tensor([1, 2])), function(x, torch.tensor([1, 2])))
    with pytest.raises(expected.type) as raised:
        compiled(x, torch.tensor([1, bad]))
    assert str(raised.value) == str(expected.value)


def test_other_ops_run_in_eager_between_pieces(cache_folder: Path, log: Any) -> None:
    net, x = network(), torch.randn(2, 3, 8, 8)

    def function(x: Any) -> Any:
        torch.manual_seed(1)
        return net[1:](functional.dropout(net[0](x + torch.rand_like(x)).sort().values))

    check(function, x)
    assert len(bundles(cache_folder)) == 2
    (line,) = log()
    assert "aten.sort.default (rcc lacks it)" in line and "convolution" not in line


def test_fallback_can_be_forbidden() -> None:
    with pytest.raises(Exception, match=r"RCC_TORCH_FALLBACK.*aten.mul.Tensor \(on torch.complex64\)"):
        check(lambda x: x * x, torch.ones(2, dtype=torch.complex64))


def test_an_op_that_the_compiler_refuses_runs_in_eager(monkeypatch: pytest.MonkeyPatch, log: Any) -> None:
    def unheard_of(b: Any, out: Any, x: Any) -> Any:
        return b.compute(out.shape, out.dtype, lambda at: x[at].apply("math.unheard_of"))

    monkeypatch.setitem(RULES, torch.ops.aten.cos.default, Rule(ALL, unheard_of, is_decomposition=False))
    check(lambda x: x.sin().cos().exp(), torch.randn(5))
    (line,) = log()
    assert "aten.cos" in line and "aten.sin" not in line and "aten.exp" not in line


def test_sizes_from_data_run_in_eager(log: Any) -> None:
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        check(lambda x: (x * 2)[x > 0].exp().sum() + x * x.argmax().item(), torch.randn(9), fullgraph=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_gives_the_gradients_and_statistics(dynamic: bool) -> None:
    torch.set_grad_enabled(True)
    head = nn.MaxPool2d(2), nn.ConvTranspose2d(4, 5, 2, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    ours = nn.Sequential(network(), *head).train()
    theirs = copy.deepcopy(ours)

    def loss(net: Any, x: Any, labels: Any) -> Any:
        return functional.cross_entropy(net(x), labels)

    compiled = on_rcc(loss, dynamic=dynamic)
    for batch in 4, 6 if dynamic else 4:
        x, labels = torch.randn(batch, 3, 10, 12), torch.randint(5, (batch,))
        compiled(ours, x, labels).backward()
        loss(theirs, x, labels).backward()
    same([it.grad for it in ours.parameters()], [it.grad for it in theirs.parameters()])
    same(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_interpolation(mode: str, dynamic: bool) -> None:
    def function(x: Any, skip: Any) -> Any:
        return functional.interpolate(x, skip.shape, mode=mode), functional.interpolate(x, None, 0.7, mode)

    check(function, torch.randn(2, 3, 7, 10), torch.empty(12, 9), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_transformer_block(dynamic: bool) -> None:
    block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu", batch_first=True).eval()
    check(block, torch.randn(3, 5, 16), nn.Transformer.generate_square_subsequent_mask(5), dynamic=dynamic)


def test_a_deleted_model_leaves_nothing_on_the_device(monkeypatch: pytest.MonkeyPatch) -> None:
    loaded: weakref.WeakSet[rcc.Executable] = weakref.WeakSet()
    load = rcc.Module.load

    def watched_load(module: rcc.Module, device: str) -> rcc.Executable:
        loaded.add(executable := load(module, device))
        return executable

    monkeypatch.setattr(rcc.Module, "load", watched_load)
    shared = network()
    for _ in range(2):
        net = nn.Sequential(shared, nn.Conv2d(4, 2, 1))
        check(net, torch.randn(1, 3, 6, 6))
        weight = weakref.ref(net[1].weight)
        assert len(loaded) == 1
        del net
        gc.collect()
        assert weight() is None and not loaded


@pytest.fixture
def gpu(monkeypatch: pytest.MonkeyPatch, emulator_library: Path) -> Iterator[Any]:
    """The CPU stands for the tensors' GPU: the emulator is given their memory, and DLPack calls it ROCm's."""
    hip, stream, export = ctypes.CDLL(str(emulator_library)), ctypes.c_void_p(), torch.Tensor.__dlpack__
    assert hip.hipStreamCreate(ctypes.byref(stream)) == 0
    gpu = SimpleNamespace(hip=hip, stream=stream, current=["another GPU"], exported=[], is_capturing=False)

    @contextlib.contextmanager
    def device(wanted: Any) -> Iterator[None]:
        gpu.current.append(wanted)
        yield
        gpu.current.pop()

    def export_as_rocm(tensor: torch.Tensor, stream: int) -> object:
        assert (gpu.current[-1], stream) == (tensor.device, gpu.stream.value)
        gpu.exported.append(tensor)
        hip.hipHostRegister(ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.nbytes), 0)
        capsule, pointer_of = export(tensor), ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.argtypes, pointer_of.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
        ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = 10  # kDLROCM
        return capsule

    monkeypatch.setattr(call, "_own_gpu", lambda piece: "hip://0")
    monkeypatch.setattr(torch.Tensor, "__dlpack__", export_as_rocm)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=stream.value))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.is_capturing)
    yield gpu
    for tensor in gpu.exported:
        hip.hipHostUnregister(ctypes.c_void_p(tensor.data_ptr()))


def test_on_a_gpu_the_arena_is_pytorchs_and_a_call_can_be_captured(gpu: Any) -> None:
    net, x = network(), torch.randn(2, 3, 6, 6)
    fast, captured, graph = on_rcc(net), ctypes.c_void_p(), ctypes.c_void_p()
    fast(x)
    assert any(it.dtype == torch.uint8 and it.numel() for it in gpu.exported)
    gpu.is_capturing = gpu.hip.hipStreamBeginCapture(gpu.stream, 0) == 0
    y = fast(x)
    assert gpu.hip.hipStreamEndCapture(gpu.stream, ctypes.byref(captured)) == 0
    assert gpu.hip.hipGraphInstantiate(ctypes.byref(graph), captured, None, None, 0) == 0
    assert gpu.hip.hipStreamSynchronize(gpu.stream) == 0
    x.normal_()
    assert gpu.hip.hipGraphLaunch(graph, gpu.stream) == gpu.hip.hipStreamSynchronize(gpu.stream) == 0
    torch.testing.assert_close(y, net(x))
    assert gpu.current == ["another GPU"]


def test_on_a_gpu_a_failed_check_is_never_lost(gpu: Any) -> None:
    fast, table = on_rcc(lambda table, at: table[at]), torch.arange(4.0)
    with pytest.raises(IndexError):
        fast(table, torch.tensor([1, 7]))
    assert fast(table, torch.tensor([1, 3])).tolist() == [1, 3]
    gpu.is_capturing = True
    with pytest.raises(rcc.RunError, match="captured graph"):
        fast(table, torch.tensor([1, 3]))


def test_the_backend_needs_no_torch_mlir(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "torch_mlir", None)
    check(torch.sin, torch.ones(2))
