"""Clients of a running `runnel serve`, which share no code with it.

The gRPC messages are declared here from TensorFlow Serving's field numbers, around TensorFlow's own TensorProto,
Example and SignatureDef.
"""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
import requests
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, wrappers_pb2
from tensorflow.core.example import example_pb2
from tensorflow.core.framework import tensor_pb2
from tensorflow.core.protobuf import meta_graph_pb2

TENSOR, EXAMPLE = ".tensorflow.TensorProto", ".tensorflow.Example"

# Each field is "name number type". A type that starts with * repeats, and one that starts with % is a map from strings.
MESSAGES = {
    "Spec": "name 1 string, version 2 .google.protobuf.Int64Value, signature_name 3 string, version_label 4 string",
    "PredictRequest": f"model_spec 1 Spec, inputs 2 %{TENSOR}, output_filter 3 *string",
    "PredictResponse": f"outputs 1 %{TENSOR}, model_spec 2 Spec",
    "Examples": f"examples 1 *{EXAMPLE}, context 2 {EXAMPLE}",
    "Input": "example_list 1 Examples, example_list_with_context 2 Examples",
    "Class": "label 1 string, score 2 float",
    "Classes": "classes 1 *Class",
    "Classified": "classifications 1 *Classes",
    "ClassifyRequest": "model_spec 1 Spec, input 2 Input",
    "ClassifyResponse": "result 1 Classified, model_spec 2 Spec",
    "Regression": "value 1 float",
    "Regressed": "regressions 1 *Regression",
    "RegressRequest": "model_spec 1 Spec, input 2 Input",
    "RegressResponse": "result 1 Regressed, model_spec 2 Spec",
    "Task": "model_spec 1 Spec, method_name 2 string",
    "Result": "model_spec 1 Spec, classification_result 2 Classified, regression_result 3 Regressed",
    "MultiInferenceRequest": "tasks 1 *Task, input 2 Input",
    "MultiInferenceResponse": "results 1 *Result",
    "GetModelMetadataRequest": "model_spec 1 Spec, metadata_field 2 *string",
    "GetModelMetadataResponse": "model_spec 1 Spec, metadata 2 %.google.protobuf.Any",
    "SignatureDefMap": "signature_def 1 %.tensorflow.SignatureDef",
    "Status": "error_code 1 int32, error_message 2 string",
    "VersionStatus": "version 1 int64, state 2 int32, status 3 Status",
    "GetModelStatusRequest": "model_spec 1 Spec",
    "GetModelStatusResponse": "model_version_status 1 *VersionStatus",
    "Model": "name 1 string, base_path 2 string, model_platform 4 string, version_labels 8 %int64",
    "Models": "config 1 *Model",
    "Config": "model_config_list 1 Models",
    "HandleReloadConfigRequestRequest": "config 1 Config",
    "HandleReloadConfigRequestResponse": "status 1 Status",
}


def add_field(message: Any, name: str, number: int, kind: str) -> None:
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if kind[0] in "*%" else field.LABEL_OPTIONAL
    if kind[0] == "%":
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry", options={"map_entry": True})
        add_field(entry, "key", 1, "string")
        add_field(entry, "value", 2, kind[1:])
        kind = entry.name
    kind = kind.lstrip("*")
    if kind.islower():
        field.type = getattr(field, "TYPE_" + kind.upper())
    else:
        field.type, field.type_name = field.TYPE_MESSAGE, kind


def declare() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="serving.proto", package="tensorflow.serving", syntax="proto3")
    file.dependency.extend(m.DESCRIPTOR.name for m in (any_pb2, wrappers_pb2, example_pb2, tensor_pb2, meta_graph_pb2))
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, number, kind in map(str.split, fields.split(", ")):
            add_field(message, field, int(number), kind)
    declared = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return {name: message_factory.GetMessageClass(m) for name, m in declared.message_types_by_name.items()}


TYPES = declare()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition: Callable[[], Any], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A server process on loopback."""

    def __init__(self, process: subprocess.Popen[bytes], grpc_port: int, rest_port: int) -> None:
        self.process, self.grpc_port, self.rest_port = process, grpc_port, rest_port
        self.url = f"http://127.0.0.1:{rest_port}"
        self.http = requests.Session()
        self.http.trust_env = False
        self.options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", self.options)

    def rest(self, path: str, body: Any = None, code: int = 200) -> Any:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        reply = self.http.request(method, f"{self.url}/v1/models/{path}", data=data, timeout=60)
        assert reply.status_code == code, (path, reply.status_code, reply.text[:500])
        return json.loads(reply.text)

    def call(self, method: str, timeout: float = 60, **fields: Any) -> Any:
        service = "ModelService" if method in ("GetModelStatus", "HandleReloadConfigRequest") else "PredictionService"
        request, response = TYPES[method + "Request"], TYPES[method + "Response"]
        path = f"/tensorflow.serving.{service}/{method}"
        stub = self.channel.unary_unary(path, request.SerializeToString, response.FromString)
        return stub(request(**fields), timeout)

    def failure(self, method: str, **fields: Any) -> str:
        try:
            self.call(method, **fields)
        except grpc.RpcError as error:
            return str(error.code().name)
        return "OK"

    def state(self, model: str, version: int) -> str:
        states = self.rest(model)["model_version_status"]
        return next((s["state"] for s in states if s["version"] == str(version)), "")


@contextlib.contextmanager
def serve(command: str, *flags: str, env: dict[str, str] | None = None) -> Iterator[Server]:
    """Runs a server, and checks that SIGTERM ends it cleanly. Its log is shown if anything fails."""
    grpc_port, rest_port = free_ports(2)
    arguments = [command, "serve", f"--port={grpc_port}", f"--rest_api_port={rest_port}", *flags]
    with tempfile.TemporaryFile() as log, subprocess.Popen(arguments, stderr=log, env=env) as process:
        try:
            wait_until(lambda: process.poll() is not None or listens(rest_port), "the server listens")
            server = Server(process, grpc_port, rest_port)
            yield server
            server.channel.close()
            process.terminate()
            assert process.wait(60) == 0, process.returncode
        except BaseException:
            process.kill()
            log.seek(0)
            print(log.read().decode()[-4000:])
            raise
