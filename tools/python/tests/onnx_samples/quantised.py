"""Quantised ops."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx_models import Constant, Fixed, code
from onnx_models import Sample as S

from .values import SLIDES, bytes4, edges, f, f32, u8, x4

# The image's zero point, one filter's, and the window.
TRANSPOSED: list[tuple[int, int, dict[str, Any]]] = [
    (3, 0, {"strides": [2, 3], "pads": [1, 0, 0, 1], "output_padding": [1, 2]}),
    (200, 0, {"strides": [2, 1], "dilations": [3, 2]}),
    (128, 0, {"strides": [2, 2]}),
    (3, 5, {"strides": [2, 2]}),
]


def q(x: Any, scale: Any = 0.02, zero: Any = 3) -> tuple[Any, ...]:
    """A quantised operand, with its scale and zero point."""
    return x, Constant(scale, "f4"), Constant(zero, (x.array if isinstance(x, Fixed) else x).dtype)


to_u8 = 0.05, Constant(120, "u1")
filters, matrix = Constant(f(4, 4, 2, 2, dtype="i1") // 2), Constant(f(5, 3, dtype="i1") // 2)
scales = [0.001, 0.002, 0.0005, 0.003]
QUANTISED = [
    *(S("QuantizeLinear", edges()[1:], 0.5, Constant(3, t), saturate=1) for t in ("i1", "u1", "i2", "u2")),
    S("QuantizeLinear", x4, f32([0.01, 0.02, 0.5]), u8([0, 128, 255])),
    S("QuantizeLinear", x4, 0.01, output_dtype=code("i1")),
    S("QuantizeLinear", f(2, 5), Fixed(abs(f(2, 3)) / 20), Fixed(f(2, 3, dtype="i1")), axis=1, block_size=2),
    S(
        "QuantizeLinear",
        f(9, dtype="f2"),
        Constant(0.01, "f2"),
        precision=1,
        opset=23,
        reference=True,
        atol=1,
    ),
    *(S("DequantizeLinear", *q(edges(t))) for t in ("i1", "u1", "i2", "u2")),
    S("DequantizeLinear", edges("i4"), 0.5),
    S("DequantizeLinear", *q(bytes4, scales, [0, 255, 7, 128]), axis=-3),
    S("DequantizeLinear", bytes4, 0.5, output_dtype=code("f2"), opset=23, reference=True),
    S(
        "DequantizeLinear",
        Constant(np.arange(-8, 8).reshape(2, 8), ml_dtypes.int4),
        Fixed(f(2, 2)),
        axis=1,
        block_size=4,
    ),
    S("com.microsoft.DequantizeLinear", S("com.microsoft.QuantizeLinear", x4, *to_u8), *to_u8),
    *(S("DynamicQuantizeLinear", it, outputs=3) for it in (x4, abs(x4), x4 * 0)),
    *(
        S("MatMulInteger", f(2, 3, 5, dtype=a), f(5, 4, dtype=b), f(dtype=a), f(4, dtype=b), reference=True)
        for a in ("i1", "u1")
        for b in ("i1", "u1")
    ),
    S("MatMulInteger", f(5, dtype="i1"), f(5, 4, dtype="i1"), reference=True),
    *(
        S(
            "ConvInteger",
            bytes4,
            Fixed(f(4, 4 // group, 2, 2, dtype="u1")),
            np.uint8(200),
            np.uint8(9),
            group=group,
            **it,
        )
        for group, it in zip((1, 2, 4), SLIDES, strict=False)
    ),
    S("ConvInteger", bytes4, Fixed(f(4, 4, 2, 2, dtype="u1")), kernel_shape=[2, 2]),
    *(
        S(
            "QLinearConv",
            *q(bytes4, zero=110),
            *q(filters, scales, [0] * 4),
            *to_u8,
            Constant([900, -50, 0, 7], "i4"),
            kernel_shape=[2, 2],
            group=1,
            atol=1,
            **it,
        )
        for it in SLIDES[:3]
    ),
    S("QLinearMatMul", *q(bytes4, zero=110), *q(matrix, scales[:3], [0] * 3), *to_u8, atol=1),
    S(
        "Conv",
        S("DequantizeLinear", *q(bytes4)),
        S("DequantizeLinear", *q(filters, scales, [0, 1, -2, 0]), axis=0),
        f(4),
        pads=[1, 1, 1, 1],
    ),
    S("Conv", S("DequantizeLinear", *q(bytes4)), S("DequantizeLinear", *q(filters, scales, [0] * 4), axis=1)),
    *(
        S(
            "ConvTranspose",
            S("DequantizeLinear", *q(bytes4, zero=zero)),
            S("DequantizeLinear", *q(filters, scales, [0, 0, skew, 0]), axis=1),
            f(4),
            **window,
        )
        for zero, skew, window in TRANSPOSED
    ),
    S("MatMul", S("DequantizeLinear", *q(bytes4)), S("DequantizeLinear", *q(matrix, scales[:3], [0, 5, 0]))),
    S(
        "Gemm",
        S("DequantizeLinear", *q(bytes4[0, 0, :, :3])),
        S("DequantizeLinear", *q(matrix, [*scales, 1e-3], [0] * 5), axis=0),
        transB=1,
    ),
    S(
        "com.microsoft.QGemm",
        *q(bytes4[0, 0, :3]),
        *q(matrix, zero=0),
        Constant([9] * 5, "i4"),
        0.5,
        to_u8[1],
        alpha=0.5,
        transA=1,
        transB=1,
        atol=1,
    ),
    *(
        S(f"com.microsoft.QLinear{op}", *q(bytes4), *q(bytes4[0], 0.01, 200), *to_u8, atol=1)
        for op in ("Add", "Mul")
    ),
    *(
        S(
            f"com.microsoft.QLinear{op}",
            *q(bytes4, zero=128),
            1 / 256,
            Constant(0 if op == "Softmax" else 9, "u1"),
            atol=1,
            **it,
        )
        for op, it in list[tuple[str, dict[str, Any]]](
            [
                ("Sigmoid", {}),
                ("LeakyRelu", {"alpha": 0.01}),
                ("GlobalAveragePool", {"channels_last": 1}),
                *(
                    (
                        "AveragePool",
                        {
                            "kernel_shape": [3, 2],
                            "channels_last": 0,
                            "ceil_mode": 0,
                            "count_include_pad": 0,
                            **it,
                        },
                    )
                    for it in SLIDES[::2]
                ),
            ]
        )
    ),
    S("com.microsoft.QLinearSoftmax", *q(bytes4), 1 / 256, Constant(0, "u1"), axis=1, opset_=13, atol=1),
    S("com.microsoft.QLinearConcat", *to_u8, *q(bytes4), *q(bytes4, 0.01), axis=1, atol=1),
    S("com.microsoft.QLinearWhere", f(5, dtype="?"), *q(bytes4), *q(bytes4[0], 0.01), *to_u8, atol=1),
]
