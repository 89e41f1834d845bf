"""The files that the C tests import.

NAME.values.onnx takes nothing, and gives inputs for NAME.onnx and then the outputs that are right.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import forms, pytorch
from .common import ROOT, Array, run_onnxruntime

FOLDER = ROOT / "tests/deploy/onnx_files"

# A second BatchNorm shares the first one's statistics, and a weight has a copy by Identity.
TRAINABLE = """
<ir_version: 8, opset_import: ["" : 15]>
trainable (float[2, 2] x, float[2] "norm.weight") => (float[2, 2] y)
<float[2] "norm.weight" = {1, 2}, float[2] "norm.running_mean" = {0, 0},
 float[2] "norm.running_var" = {1, 1}, float[2] "head/bias:0" = {1, -1}, float[2] norm = {3, 4},
 float rate = {0.5}, int8[1] unused = {1}> {
    "norm.bias" = Identity("norm.weight")
    a = BatchNormalization<momentum = 0.5, epsilon = 0.0>(
        x, "norm.weight", "norm.bias", "norm.running_mean", "norm.running_var")
    b = BatchNormalization<epsilon = 0.0>(
        a, norm, "head/bias:0", "norm.running_mean", "norm.running_var")
    y = Dropout(b, rate)
}"""

UNSUPPORTED = """
<ir_version: 8, opset_import: ["" : 15, "acme" : 1]>
unsupported (float[1, 1, 4] x, int8[1] small, bool flag) => (float[1] y, int64[1] places) {
    [first] a = Det(x)
    [second] b = Det(a)
    [foreign] c = acme.Relu(b)
    [fine] d = Relu(c)
    [odd] e = Conv<auto_pad = "SIDEWAYS">(d, d)
    [extra] f = Relu<slope = 1.0>(e)
    [pool] g, places = MaxPool<kernel_shape = [2]>(f)
    [narrow] h = Cast<to = 3>(g)
    y = If(flag) <then_branch = yes () => (float[1] p) { p = Identity(h) },
                  else_branch = no () => (float[1] q) { q = Identity(h) }>
}"""


def save_values(name: str, arrays: Sequence[Array]) -> None:
    tensors = [
        numpy_helper.from_array(np.asarray(array), f"v{i}") for i, array in enumerate(arrays)
    ]
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, None) for t in tensors]
    graph = helper.make_graph([], "values", [], outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(model, FOLDER / f"{name}.values.onnx")


def strip(path: Path) -> None:
    """Drops the stack traces, which name the machine's own paths."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    del graph.value_info[:]
    for part in [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        del part.metadata_props[:]
        part.ClearField("doc_string")
    path.write_bytes(model.SerializeToString())


def run(_: Path) -> list[str]:
    FOLDER.mkdir(exist_ok=True)
    for opset in [9, 11, 22]:
        drawn = forms.draw(opset, seed=2, each=5)
        onnx.save(drawn.model(), path := FOLDER / f"forms{opset}.onnx")
        save_values(path.stem, [*drawn.inputs, *run_onnxruntime(path, drawn.inputs)])
    for name, version in [("unet", None), ("unet", 11), ("mlp", None), ("line_convnet", 13)]:
        model, x = pytorch.prepare(name)
        path = FOLDER / f"{name}_{'torchscript' if version else 'dynamo'}.onnx"
        pytorch.export(model, x, path, version)
        strip(path)
        save_values(path.stem, [x.numpy(), model(x).detach().numpy()])
    for name, text in [("trainable", TRAINABLE), ("unsupported", UNSUPPORTED)]:
        onnx.save(onnx.parser.parse_model(text), FOLDER / f"{name}.onnx")
    return []
