"""The fuzzer's seeds: small models that between them use every operator that Reel has.

Each is nodes in ONNX's text form, on the inputs and constants below that they name. Every value
that no node takes is an output.
"""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .common import ROOT, Array

FOLDER = ROOT / "tests/fuzz/inputs/onnx"

INPUTS = {
    "m": "float[N, 3]",
    "line": "float[N, 2, 5]",
    "plane": "float[N, 4, 4, 2]",
    "volume": "float[1, 1, 3, 2, 3]",
    "whole": "int64[2, 3]",
    "flags": "bool[3]",
    "halves": "float16[1, 2, 3]",
    "octets": "uint8[1, 1, 4]",
}


def weight(*shape: int) -> Array:
    return np.linspace(0.25, 2, int(np.prod(shape)), dtype=np.float32).reshape(shape)


def ints(*values: object) -> Array:
    return np.array(values, np.int64)


CONSTANTS = {
    "zero": np.int64(0), "one": np.int64(1), "four": np.int32(4), "half": np.float32(0.5),
    "first": ints(0), "last": ints(-1), "pair": ints(1, 2), "sizes": ints(2, 4, 3, 5),
    "pads": ints(0, 1, 6, 0, -1, 2), "places": ints([0, 1], [1, 0]), "wide": np.ones(3),
    "scales": np.float32([1, 1, 2, 1.5]), "box": np.float32([0, 0, 0.2, -0.1, 1, 1, 0.9, 1.2]),
    "w2": weight(2), "w3": weight(3), "w4": weight(4), "w22": weight(2, 2), "w33": weight(3, 3),
    "k1": weight(2, 1, 3), "k2": weight(4, 2, 2, 1), "k3": weight(1, 1, 2, 1, 2),
}  # fmt: skip


def chain(operators: str) -> str:
    """Operators of one input, each on what the one before gave."""
    names = ["m", *"abcdefgh"]
    return "; ".join(f"{names[i + 1]} = {op}({names[i]})" for i, op in enumerate(operators.split()))


def each(operators: str, operands: str) -> str:
    return "; ".join(f"y{i} = {op}({operands})" for i, op in enumerate(operators.split()))


# By name, which ends with the opset if that is not 24.
SEEDS = {
    "conv": """a = Conv<group = 2, pads = [1, 2], strides = [2]>(line, k1, w2); b = Relu(a);
        c = Conv<auto_pad = "SAME_UPPER", dilations = [1, 1, 2]>(volume, k3)""",
    "conv-2d": "a = Conv<group = 2, kernel_shape = [2, 1]>(plane, k2, w4); b = Mish(a)",
    "transposed": """a = ConvTranspose<strides = [2], output_padding = [1]>(line, k1);
        b = ConvTranspose<group = 2, strides = [2, 1], output_shape = [7, 2]>(plane, k2)""",
    "max-pool": """a = MaxPool<kernel_shape = [3, 1], pads = [1, 0, 1, 0], ceil_mode = 1>(plane);
        b = MaxPool<kernel_shape = [2], pads = [0, 1], dilations = [2]>(octets)""",
    "mean-pool": """a = AveragePool<kernel_shape = [2, 2, 2], count_include_pad = 1>(volume);
        b = AveragePool<kernel_shape = [2], pads = [0, 1], dilations = [2]>(line);
        c = LpPool<kernel_shape = [2], strides = [2], p = 3>(b)""",
    "global-pool": each("GlobalAveragePool GlobalMaxPool GlobalLpPool", "plane"),
    "products": """a = Gemm<transB = 1>(m, w33, w3); b = Tanh(a); c = MatMul(b, w33);
        d = Gemm<transA = 1, alpha = 0.5, beta = 2.0>(c, m, half); e = Dropout(d, half)""",
    "batch-norm": """copy = Identity(w2); a = BatchNormalization(line, w2, copy, w2, w2);
        b = InstanceNormalization<epsilon = 0.1>(a, w2, copy); c = LRN<size = 3>(b)""",
    "norms": """a = GroupNormalization<num_groups = 2>(plane, w4, w4);
        b, mean, scale = LayerNormalization<axis = -2>(a, w2, w2); c = RMSNormalization(b, w2)""",
    "activations": chain("Sigmoid Softplus Softsign HardSwish Exp Log Sqrt Erf"),
    "slopes": chain("LeakyRelu Elu Celu ThresholdedRelu Selu Gelu Swish HardSigmoid"),
    "rounding": chain("Sin Cos Shrink Neg Reciprocal Ceil Sign Floor"),
    "arithmetic": each("Add Sub Mul Div Pow PRelu", "m, w3"),
    "variadic": each("Sum Min Max Mean Clip", "m, half, w3"),
    "integers": "a = Mod(whole, four); b = Abs(a); c = Pow(b, half); d = Cast<to = 2>(c)",
    "casts": "a = Softmax(halves); b = CastLike(a, wide); c = Mul(b, wide); d = Cast<to = 16>(c)",
    "comparisons": each("Equal Less LessOrEqual Greater GreaterOrEqual", "m, half"),
    "logic": """a = IsNaN(m); b = Not(a); c = And(b, flags); d = Or(c, a); e = Xor(d, flags);
        f = Where(e, m, half)""",
    "sums": each("ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare", "line, pair"),
    "extremes": each("ReduceMax ReduceMin ReduceProd ReduceLogSum ReduceLogSumExp", "m, last"),
    "searches": """a = ArgMax<select_last_index = 1>(m); b = ArgMin<axis = 1>(whole);
        k = Neg(last); c, d = TopK(m, k); e = CumSum<exclusive = 1, reverse = 1>(m, one)""",
    "sizes": """a = Shape<start = 1>(line); b = Gather(a, zero); c = Unsqueeze(b, first);
        d = Concat<axis = 0>(c, last); e = Reshape(line, d); f = Size(e);
        g = Range(one, f, four)""",
    "constants": """a = Constant<value_ints = [2, 1, 3]>(); b = Constant<value = float[1] {2}>();
        c = ConstantOfShape<value = float[1] {3}>(a); d = Expand(b, pair); e = Tile(d, pair);
        f = Transpose(c); g = Constant<value_float = 1.5>()""",
    "reshaping": """a = DepthToSpace<blocksize = 2>(plane); b = SpaceToDepth<blocksize = 2>(a);
        c = Transpose<perm = [0, 2, 1, 3]>(b); d = Flatten(c); e = Squeeze(volume, first)""",
    "parts": """a, b = Split<axis = 1>(m, pair); c = Concat<axis = 1>(b, m, a); d = Trilu(c, one);
        e = Slice(d, last, first, last, last); f = Tile(e, pair); g = Expand(a, pair)""",
    "indices": """a = Gather<axis = 1>(m, whole); b = GatherElements(m, places);
        c = GatherND(line, places); d = ScatterElements<reduction = "add">(m, places, w22)""",
    "pads": """a = Pad(line, pads, half); b = Pad<mode = "reflect">(line, pads);
        c = Pad<mode = "wrap">(line, pads); d = Pad<mode = "edge">(m, pair, , last)""",
    "resize": """a = Resize(plane, , scales); b = Resize<mode = "linear">(plane, , , sizes);
        c = Resize<mode = "cubic", antialias = 1>(plane, , , sizes)""",
    "crop": """a = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">(
        plane, box, scales)""",
    "attributes-9": """a = Upsample(plane, scales); b = Slice<starts = [1], ends = [9]>(a);
        c = LogSoftmax(b); d = Pad<pads = [0, 1, 1, 0]>(m); e = Clip<min = 0.0, max = 6.0>(d)""",
    "external": "a = MatMul(m, w33)",
}


def make(name: str, nodes: str) -> onnx.ModelProto:
    words = set(re.findall(r"[(,] ?\s*(\w+)(?=[,)])", nodes))
    opset = int(found[1]) if (found := re.search(r"-(\d+)$", name)) else 24
    inputs = ", ".join(f"{kind} {port}" for port, kind in INPUTS.items() if port in words)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}]> g ({inputs}) => () '
        f"{{ {nodes.replace(';', ' ')} }}"
    )
    graph = model.graph
    for key in (key for key in CONSTANTS if key in words):
        graph.initializer.append(numpy_helper.from_array(np.asarray(CONSTANTS[key]), key))
    for output in (output for node in graph.node for output in node.output if output not in words):
        graph.output.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None))
    if name == "external":  # in the file that the fuzz target writes
        onnx.external_data_helper.set_external_data(graph.initializer[0], "w.bin", 4, 36)
        graph.initializer[0].ClearField("raw_data")
    return model


def run(_: Path) -> list[str]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, nodes in SEEDS.items():
        (FOLDER / f"seed-{name}.onnx").write_bytes(make(name, nodes).SerializeToString())
    return []
