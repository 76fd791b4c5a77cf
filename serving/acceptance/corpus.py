"""Gets the conformance corpus's answers through every route and method."""

import base64
import gzip
import json
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from api import TYPES, Server

Arrays = dict[str, np.ndarray]
Route = Callable[[Server, str, str, Arrays], Arrays | None]  # None if the route cannot make that call


def array(tensor: dict[str, Any]) -> np.ndarray:
    if tensor["dtype"] == "string":
        return np.array([base64.b64decode(s) for s in tensor["strings"]], object).reshape(tensor["shape"])
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["dtype"]).reshape(tensor["shape"])


def calls(model: pathlib.Path, kind: str) -> list[tuple[str, Arrays, dict[str, Any]]]:
    cases = [json.loads(line) for line in gzip.open(model / "cases.jsonl.gz")]
    return [(call["signature"], {name: array(t) for name, t in call["inputs"].items()}, want)
            for case in cases if case["id"].endswith(kind)
            for call, want in zip(case["calls"], case["want"]["results"])]


def to_json(value: Any) -> Any:
    if isinstance(value, list):
        return [to_json(v) for v in value]
    return {"b64": base64.b64encode(value).decode()} if isinstance(value, bytes) else value


def output_names(server: Server, model: str, signature: str) -> list[str]:
    return list(server.rest(model + "/metadata")["metadata"]["signature_def"]["signature_def"][signature]["outputs"])


def columns(server: Server, model: str, signature: str, inputs: Arrays) -> Arrays:
    body = {"signature_name": signature, "inputs": {name: to_json(x.tolist()) for name, x in inputs.items()}}
    outputs, names = server.rest(model + ":predict", body)["outputs"], output_names(server, model, signature)
    return {name: np.array(outputs if len(names) == 1 else outputs[name]) for name in names}


def rows(server: Server, model: str, signature: str, inputs: Arrays) -> Arrays | None:
    if len(inputs) != 1 or (x := next(iter(inputs.values()))).ndim == 0:
        return None
    body = {"signature_name": signature, "instances": to_json(x.tolist())}
    entries = server.rest(model + "/versions/1:predict", body)["predictions"]
    names = output_names(server, model, signature)
    return {name: np.array([e if len(names) == 1 else e[name] for e in entries]) for name in names}


def predict(server: Server, model: str, signature: str, inputs: Arrays) -> Arrays:
    response = server.call("Predict", model_spec={"name": model, "signature_name": signature},
                           inputs={name: tf.make_tensor_proto(x) for name, x in inputs.items()})
    assert (response.model_spec.version.value, response.model_spec.signature_name) == (1, signature)
    assert not any(t.tensor_content for t in response.outputs.values())
    return {name: tf.make_ndarray(t) for name, t in response.outputs.items()}


def examples_route(send: Callable[[Server, dict[str, str], str, list[Any]], list[Any]]) -> Route:
    """Makes a route of a function that gives a value, or pairs of label and score, for each example."""

    def route(server: Server, model: str, signature: str, inputs: Arrays) -> Arrays | None:
        if "inputs" not in inputs or inputs["inputs"].dtype != object:
            return None
        names = output_names(server, model, signature)
        method = "regress" if "outputs" in names else "classify"
        examples = [tf.train.Example.FromString(e) for e in inputs["inputs"]]
        results = send(server, {"name": model, "signature_name": signature}, method, examples)
        if method == "regress":
            return {"outputs": np.array(results)[:, None]}
        return {name: np.array([[pair[name == "scores"] for pair in row] for row in results]) for name in names}

    return route


def rest_examples(server: Server, spec: dict[str, str], method: str, examples: list[Any]) -> list[Any]:
    records = [{name: to_json(list(getattr(f, f.WhichOneof("kind")).value)) for name, f in e.features.feature.items()}
               for e in examples]
    body = {"signature_name": spec["signature_name"], "examples": records}
    return list(server.rest(f"{spec['name']}/labels/stable:{method}", body)["results"])


def unpack(result: Any, method: str) -> list[Any]:
    if method == "regress":
        return [r.value for r in result.regressions]
    return [[(c.label, c.score) for c in row.classes] for row in result.classifications]


def grpc_examples(server: Server, spec: dict[str, str], method: str, examples: list[Any]) -> list[Any]:
    response = server.call(method.title(), model_spec=spec | {"version_label": "stable"},
                           input={"example_list": {"examples": examples}})
    return unpack(response.result, method)


def multi_inference(server: Server, spec: dict[str, str], method: str, examples: list[Any]) -> list[Any]:
    task = {"model_spec": spec, "method_name": "tensorflow/serving/" + method}
    (result,) = server.call("MultiInference", tasks=[task],
                            input={"example_list_with_context": {"examples": examples, "context": {}}}).results
    return unpack(result.regression_result if method == "regress" else result.classification_result, method)


ROUTES: dict[str, Route] = {
    "REST columns": columns, "REST rows": rows, "REST examples": examples_route(rest_examples),
    "gRPC Predict": predict, "gRPC examples": examples_route(grpc_examples),
    "gRPC MultiInference": examples_route(multi_inference),
}


def compare(got: Arrays, want: dict[str, Any]) -> None:
    assert got.keys() == want.keys(), (got.keys(), want.keys())
    for name, tensor in want.items():
        x, y = got[name], array(tensor)
        assert x.shape == y.shape, (name, x.shape, y.shape)
        if y.dtype == object:
            np.testing.assert_array_equal(x.astype(bytes), y.astype(bytes))
        else:
            np.testing.assert_allclose(x, y, 1e-4, tensor.get("atol", 0))


def check_model(server: Server, folder: pathlib.Path, routes: dict[str, Route]) -> int:
    """Checks the model that is served under its folder's name, and returns how many answers that took."""
    model, count = folder.name, 0
    for name, route in routes.items():
        if model == "serving_counter":
            predict(server, model, "reset_counter", {})
        for signature, inputs, want in calls(folder, "/values"):
            if (got := route(server, model, signature, inputs)) is not None:
                try:
                    compare(got, want["outputs"])
                except AssertionError as error:
                    raise AssertionError(f"{name}: {model}, {signature}") from error
                count += 1
    for signature, inputs, want in calls(folder, "/errors"):
        code = server.failure("Predict", model_spec={"name": model, "signature_name": signature},
                              inputs={name: tf.make_tensor_proto(x) for name, x in inputs.items()})
        assert code == want.get("error", {"code": "OK"})["code"], (model, signature, code)

    (status,) = server.call("GetModelStatus", model_spec={"name": model}).model_version_status
    assert (status.version, status.state, server.state(model, 1)) == (1, 30, "AVAILABLE")
    signatures, saved = TYPES["SignatureDefMap"](), saved_model_pb2.SavedModel()
    metadata = server.call("GetModelMetadata", model_spec={"name": model}, metadata_field=["signature_def"]).metadata
    saved.ParseFromString((folder / "saved_model.pb").read_bytes())
    assert metadata["signature_def"].Unpack(signatures)
    assert dict(signatures.signature_def) == dict(saved.meta_graphs[0].signature_def)
    return count
