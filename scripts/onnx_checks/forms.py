"""Operators with random attributes, in the form that each opset gives them."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .common import Array, differences, run_onnxruntime, run_reel

OPSETS = [9, 10, 11, 13, 18, 19, 22]
SHAPES = {"line": (2, 4, 9), "plane": (1, 4, 7, 6), "volume": (1, 2, 5, 4, 5)}
Operand = str | Array | None


class Forms:
    """A graph over three inputs, with an output for each form."""

    def __init__(self, opset: int, seed: int) -> None:
        self.opset = opset
        self.random = random.Random(seed * 100 + opset)
        self.numbers = np.random.default_rng([seed, opset])
        self.inputs = [self.normal(shape) for shape in SHAPES.values()]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.outputs: list[str] = []

    def normal(self, shape: Sequence[int]) -> Array:
        return self.numbers.normal(size=shape).astype(np.float32)

    def some(self, count: int, low: int, high: int) -> list[int]:
        return [self.random.randint(low, high) for _ in range(count)]

    def an_input(self) -> tuple[str, tuple[int, ...]]:
        return self.random.choice(list(SHAPES.items()))

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def node(self, op: str, *operands: Operand, **attributes: object) -> str:
        name = f"{op}{len(self.nodes)}"
        inputs = [self.name_of(operand) for operand in operands]
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def moved(
        self, op: str, x: str, since: int, lists: dict[str, list[int]], **rest: object
    ) -> str:
        """A node whose lists were attributes until that opset made them inputs."""
        if self.opset < since:
            return self.node(op, x, **lists, **rest)
        return self.node(op, x, *(np.array(values, np.int64) for values in lists.values()), **rest)

    def model(self) -> onnx.ModelProto:
        real = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            "forms",
            [helper.make_tensor_value_info(name, real, shape) for name, shape in SHAPES.items()],
            [helper.make_tensor_value_info(name, real, None) for name in self.outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def padding(f: Forms, kernel: list[int], dilated: bool) -> dict[str, object]:
    """ONNX Runtime takes SAME only without dilation, and only pads shorter than the kernel."""
    modes = ["NOTSET", "NOTSET", "VALID", *([] if dilated else ["SAME_UPPER", "SAME_LOWER"])]
    mode = f.random.choice(modes)
    if mode != "NOTSET":
        return {"auto_pad": mode}
    return {"pads": [f.random.randint(0, size - 1) for size in kernel * 2]}


def conv(f: Forms) -> str:
    x, shape = f.an_input()
    axes, groups = len(shape) - 2, f.random.choice([1, 2])
    dilated = f.random.random() < 0.3
    kernel = f.some(axes, 1, 2 if dilated else 3)
    weight = f.normal([2, shape[1] // groups, *kernel])
    settings = {"strides": f.some(axes, 1, 3), "dilations": f.some(axes, 1, 1 + dilated)}
    y = f.node(
        "Conv", x, weight, f.normal([2]), group=groups, **settings, **padding(f, kernel, dilated)
    )
    return f.node(f.random.choice(["Relu", "Tanh", "Identity"]), y)


def conv_transpose(f: Forms) -> str:
    x, shape = f.an_input()
    axes, groups = len(shape) - 2, f.random.choice([1, 2])
    kernel, strides = f.some(axes, 2, 3), f.some(axes, 1, 2)
    settings = padding(f, kernel, dilated=False)
    if "pads" in settings:
        settings["output_padding"] = [f.random.randint(0, stride - 1) for stride in strides]
        settings["dilations"] = f.some(axes, 1, 2)
    elif f.random.random() < 0.5:
        full = [(n - 1) * s + k for n, s, k in zip(shape[2:], strides, kernel, strict=True)]
        settings = {"output_shape": [size - f.random.randint(0, 3) for size in full]}
    weight = f.normal([shape[1], 1, *kernel])
    return f.node("ConvTranspose", x, weight, group=groups, strides=strides, **settings)


def pool(f: Forms) -> str:
    x, shape = f.an_input()
    axes, op = len(shape) - 2, f.random.choice(["MaxPool", "AveragePool"])
    dilated = f.opset >= (10 if op == "MaxPool" else 19) and f.random.random() < 0.3
    kernel = f.some(axes, 2, 2 if dilated else 3)
    settings = padding(f, kernel, dilated)
    if dilated:
        settings["dilations"] = f.some(axes, 1, 2)
    if "pads" in settings and f.opset >= 10:
        settings["ceil_mode"] = f.random.randint(0, 1)
    if op == "AveragePool":
        counted = f.random.randint(0, 1)
        settings["count_include_pad"] = 0 if dilated and settings.get("ceil_mode") else counted
    strides = [f.random.randint(1, size) for size in kernel]
    return f.node(op, x, kernel_shape=kernel, strides=strides, **settings)


def resize(f: Forms) -> str:
    shape = SHAPES["plane"]
    factors = [1, 1.5, 2] if f.opset < 10 else [0.5, 0.75, 1.5, 2]
    scales = np.array([1, 1, *f.random.choices(factors, k=2)], np.float32)
    mode = f.random.choice(["nearest", "linear", *(["cubic"] if f.opset >= 11 else [])])
    if f.opset < 11:
        return f.node("Upsample" if f.opset < 10 else "Resize", "plane", scales, mode=mode)
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates += ["half_pixel_symmetric"] if f.opset >= 19 and mode != "nearest" else []
    settings: dict[str, object] = {"coordinate_transformation_mode": f.random.choice(coordinates)}
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        settings["nearest_mode"] = f.random.choice(roundings)
    if mode == "cubic":
        settings["exclude_outside"] = f.random.randint(0, 1)
        settings["cubic_coeff_a"] = f.random.choice([-0.5, -0.75])
    none: Operand = np.zeros(0, np.float32) if f.opset < 13 else None
    if mode == "nearest" or f.random.random() < 0.5:
        return f.node("Resize", "plane", none, scales, mode=mode, **settings)
    sizes = np.array([*shape[:2], *f.some(2, 2, 10)], np.int64)
    return f.node("Resize", "plane", none, none, sizes, mode=mode, **settings)


def pad(f: Forms) -> str:
    x, shape = f.an_input()
    mode = f.random.choice(["constant", "reflect", "edge", *(["wrap"] if f.opset >= 19 else [])])
    low = -1 if mode == "constant" else 0
    pads = [0, 0, *f.some(len(shape) - 2, low, 2), 0, 0, *f.some(len(shape) - 2, low, 2)]
    if f.opset < 11:
        return f.node("Pad", x, pads=pads, mode=mode, value=1.5)
    return f.node("Pad", x, np.array(pads, np.int64), np.float32(1.5), mode=mode)


def slice_(f: Forms) -> str:
    x, shape = f.an_input()
    axes = f.random.sample(range(len(shape)), 2)
    steps = f.random.choices([-3, -1, 1, 2], k=2) if f.opset >= 10 else [1, 1]
    starts = [f.random.choice([0, 1, -4] if step > 0 else [-1, 3, 99]) for step in steps]
    ends = [f.random.choice([2**63 - 1, -1, 3] if step > 0 else [-(2**63), 0]) for step in steps]
    lists = {"starts": starts, "ends": ends, "axes": axes}
    return f.moved("Slice", x, 10, {**lists, "steps": steps} if f.opset >= 10 else lists)


def along_axes(f: Forms) -> str:
    x, shape = f.an_input()
    axis = f.random.randrange(-len(shape) if f.opset >= 11 else 0, len(shape))
    reductions = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]
    op = f.random.choice(
        ["Softmax", "LogSoftmax", "Flatten", "Reduce" + f.random.choice(reductions)]
    )
    if not op.startswith("Reduce"):
        return f.node(op, x, axis=axis)
    since = 13 if op == "ReduceSum" else 18
    return f.moved(op, x, since, {"axes": [axis]}, keepdims=f.random.randint(0, 1))


def gemm(f: Forms) -> str:
    turn_a, turn_b = f.some(2, 0, 1)
    rows, inner = (36, 2) if turn_a else (2, 36)
    weight = f.normal([3, inner] if turn_b else [inner, 3])
    bias = f.normal(f.random.choice([[3], [1, 3], [rows, 1], []]))
    alpha, beta = f.random.choices([1.0, 1.0, 0.5], k=2)
    a = f.node("Flatten", "line")
    y = f.node("Gemm", a, weight, bias, transA=turn_a, transB=turn_b, alpha=alpha, beta=beta)
    return f.node("Relu", y)


def activation(f: Forms) -> str:
    op = f.random.choice(["LeakyRelu", "Elu", "Selu", "HardSigmoid", "PRelu", "Clip", "Floor"])
    if op == "Clip" and f.opset < 11:
        return f.node(op, "line", min=-0.5, max=0.25)
    if op == "Clip":
        return f.node(op, "line", f.random.choice([None, np.float32(-0.5)]), np.float32(0.25))
    if op == "PRelu":
        return f.node(op, "line", f.normal([4, 1]))
    return f.node(
        op, "line", **({"alpha": 0.3} if op != "Floor" and f.random.random() < 0.5 else {})
    )


def shape_arithmetic(f: Forms) -> str:
    """[batch, floor(1.6 * channels) / 3, -1], worked out as exporters do."""
    x, _ = f.an_input()
    sizes = f.node("Shape", x)
    batch = f.moved("Unsqueeze", f.node("Gather", sizes, np.int64(0)), 13, {"axes": [0]})
    channels = f.moved("Slice", sizes, 10, {"starts": [1], "ends": [2]})
    channels = f.node("Mul", f.node("Cast", channels, to=onnx.TensorProto.FLOAT), np.float32(1.6))
    channels = f.node("Cast", f.node("Floor", channels), to=onnx.TensorProto.INT64)
    parts = [batch, f.node("Div", channels, np.int64(3)), np.array([-1], np.int64)]
    return f.node("Reshape", x, f.node("Concat", *parts, axis=0))


def others(f: Forms) -> list[str]:
    """One form of each remaining operator, for opset 22."""

    def ints(*values: object) -> Array:
        return np.array(values, np.int64)

    def real(name: str) -> str:
        return f.node("Cast", name, to=onnx.TensorProto.FLOAT)

    x, other, image = "line", f.normal([9]), f.node("Tile", "plane", ints(1, 1, 2, 1))
    above, below = f.node("Greater", x, other), f.node("LessOrEqual", x, np.float32(0.5))
    whole = f.node("Cast", f.node("Mul", x, np.float32(4)), to=onnx.TensorProto.INT64)
    either = f.node("Or", f.node("And", above, below), f.node("Not", f.node("Xor", above, below)))
    f.nodes.append(helper.make_node("Split", [x], ["head", "tail"], axis=2, num_outputs=2))
    fill = numpy_helper.from_array(np.array([2.5], np.float32))
    return [
        "tail",
        real(either),
        real(f.node("Mod", whole, np.int64(-3))),
        real(f.node("Div", f.node("Abs", whole), np.int64(2))),
        real(f.node("ArgMax", whole, axis=2, select_last_index=1)),
        real(f.node("Range", np.int64(70), f.node("Size", x), np.int64(1))),
        f.node("ConstantOfShape", f.node("Shape", x, start=-2), value=fill),
        f.node("Mean", f.node("Sign", x), f.node("Ceil", x), f.node("Shrink", x, bias=0.2)),
        f.node("Pow", x, np.int64(3)),
        f.node("Gelu", x, approximate="tanh"),
        f.node("CumSum", x, np.int64(-1), exclusive=1, reverse=1),
        f.node("Trilu", x, np.int64(1), upper=0),
        f.node("Gather", x, ints([-1, 0], [2, 2]), axis=1),
        f.node("GatherND", x, ints([[1, -1]], [[0, 2]])),
        f.node("Expand", f.node("Squeeze", "plane"), ints(2, 1, 1, 1)),
        f.node("SpaceToDepth", image, blocksize=2),
        f.node("DepthToSpace", "plane", blocksize=2, mode="CRD"),
        f.node("LRN", "plane", size=3, alpha=0.5),
        f.node("LpPool", x, kernel_shape=[3], pads=[1, 0], p=3),
        f.node("GroupNormalization", x, f.normal([4]), f.normal([4]), num_groups=2),
        f.node("LayerNormalization", x, f.normal([4, 9]), axis=1),
        f.node("Resize", "plane", None, None, ints(1, 4, 3, 4), mode="linear", antialias=1),
    ]


MAKERS: list[Callable[[Forms], str]] = [
    conv, conv_transpose, pool, resize, pad, slice_, along_axes, gemm, activation, shape_arithmetic,
]  # fmt: skip


def draw(opset: int, seed: int, each: int) -> Forms:
    forms = Forms(opset, seed)
    forms.outputs = [make(forms) for make in MAKERS for _ in range(each)]
    forms.outputs += others(forms) if opset == OPSETS[-1] else []
    return forms


def run(folder: Path) -> list[str]:
    faults, count = [], 0
    for opset in OPSETS:
        forms = draw(opset, seed=1, each=40)
        onnx.save(forms.model(), path := folder / f"forms{opset}.onnx")
        nodes = {node.output[-1]: helper.printable_node(node) for node in forms.nodes}
        names = [f"opset {opset}: {nodes[name]}" for name in forms.outputs]
        got = run_reel(path, forms.inputs, len(names))
        faults += differences(names, got, run_onnxruntime(path, forms.inputs))
        count += len(names)
    print(f"forms: {count - len(faults)} of {count} match ONNX Runtime")
    return faults
