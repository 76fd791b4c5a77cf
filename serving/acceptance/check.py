"""Tests `runnel serve` from outside. Everything listens on loopback.

    python check.py RUNNEL CORPUS_MODELS TOOLS [CHECK...]

RUNNEL is built with the tag s3, and the folder TOOLS holds wrk, rclone and openssl.
"""

import json
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time

import grpc
import numpy as np
import tensorflow as tf

import corpus
from api import TYPES, Server, free_ports, listens, serve, wait_until

RUNNEL, CORPUS, TOOLS = sys.argv[1], pathlib.Path(sys.argv[2]).resolve(), pathlib.Path(sys.argv[3])
MODELS = [*sorted(CORPUS.glob("serving_*")), CORPUS / "tfx_chicago_taxi"]
HALF_PLUS_TWO = CORPUS / "serving_half_plus_two"
PLAIN = pathlib.Path(__file__).resolve().parents[2] / "testdata/models/plain"


def write(path: pathlib.Path, text: str) -> pathlib.Path:
    path.write_text(text)
    return path


def config_text(paths: dict[str, object]) -> str:
    label = 'version_labels { key: "stable" value: 1 }'
    entries = (f'config {{ name: "{name}" base_path: "{path}" {label} }}' for name, path in paths.items())
    return "model_config_list {" + "\n".join(entries) + "}"


def check_corpus(work: pathlib.Path) -> None:
    for model in MODELS:
        shutil.copytree(model, work / model.name / "1")
    config = write(work / "models.config", config_text({m.name: work / m.name for m in MODELS}))
    batching = write(work / "batching.config", "max_batch_size { value: 32 } allowed_batch_sizes: [2, 16, 32]")
    for flags in [], ["--enable_batching", f"--batching_parameters_file={batching}"]:
        with serve(RUNNEL, f"--model_config_file={config}", *flags) as server:
            print(sum(corpus.check_model(server, m, corpus.ROUTES) for m in MODELS), "answers match", *flags[:1])
            reply = server.rest("serving_half_plus_two:predict", {"instances": [[1111111.0], [float("-inf")]]})
            assert reply == {"predictions": [[555557.5], [float("-inf")]]}, reply
            assert server.failure("HandleReloadConfigRequest", config={}) == "PERMISSION_DENIED"


def check_configuration(work: pathlib.Path) -> None:
    config = write(work / "models.config", config_text({"a": PLAIN}))
    monitoring = write(work / "monitoring.config", "prometheus_config { enable: true }")
    with serve(RUNNEL, f"--model_config_file={config}", "--model_config_file_poll_wait_seconds=0.05",
               f"--monitoring_config_file={monitoring}", "--tensorflow_intra_op_parallelism=4") as server:
        write(config, config_text({"b": HALF_PLUS_TWO}))
        wait_until(lambda: server.failure("GetModelStatus", model_spec={"name": "b"}) == "OK", "the file is read again")
        server.rest("a", code=404)
        server.rest("b:predict", {"instances": [[1]]})
        metrics = server.http.get(server.url + "/monitoring/prometheus/metrics").text
        assert ':tensorflow:serving:request_count{model_name="b",status="OK"} 1' in metrics, metrics
        assert server.http.get(server.url + "/readyz").ok and server.http.get(server.url + "/healthz").ok

    with serve(RUNNEL, "--enable_config_reload", "--enable_grpc_healthcheck_service",
               env={"MODEL_NAME": PLAIN.name, "MODEL_BASE_PATH": str(PLAIN.parent)}) as server:
        assert server.state("plain", 1) == "AVAILABLE"
        assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", 60) == b"\x08\x01"  # SERVING
        for version, code in (2, "FAILED_PRECONDITION"), (1, "OK"):
            models = [{"name": "c", "base_path": str(HALF_PLUS_TWO), "version_labels": {"new": version}}]
            assert server.failure("HandleReloadConfigRequest", config={"model_config_list": {"config": models}}) == code
        assert server.rest("c/labels/new:predict", {"inputs": [[2]]}) == {"outputs": [[3.0]]}


def start_post(server: Server, body: bytes) -> socket.socket:
    """Sends a request's header, and returns when the server asks for the body."""
    connection = socket.create_connection(("127.0.0.1", server.rest_port), 60)
    connection.sendall(b"POST /v1/models/plain:predict HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
                       b"Content-Length: %d\r\n\r\n" % len(body))
    assert b"100 Continue" in connection.recv(4096)
    return connection


def check_limits(_: pathlib.Path) -> None:
    echo = {"signature_name": "any", "inputs": 1.5}
    spin = {"model_spec": {"name": "plain", "signature_name": "spin"}, "inputs": {"x": tf.make_tensor_proto(1.0)}}
    with serve(RUNNEL, str(PLAIN), "--rest_api_timeout_in_ms=200", "--grpc_timeout_in_ms=500") as server:
        server.rest("plain:predict", {"signature_name": "spin", "inputs": 1}, 504)
        # A server that stalls at the deadline resets the stream instead of answering, so one call may be CANCELLED.
        codes = [server.failure("Predict", timeout=0.4, **spin) for _ in range(8)]
        assert codes.count("DEADLINE_EXCEEDED") >= 7 and set(codes) <= {"DEADLINE_EXCEEDED", "CANCELLED"}, codes
        assert server.failure("Predict", timeout=None, **spin) == "DEADLINE_EXCEEDED"
        with start_post(server, b"never sent") as silent:
            assert b"504" in silent.recv(4096)

    with serve(RUNNEL, str(PLAIN)) as server:
        for route, code in ("", 200), (":predict", 400):
            assert server.http.get(f"{server.url}/v1/models/plain{route}", data=b"x" * 2**20).status_code == code
        assert server.rest("plain:predict", echo) == {"outputs": 1.5}
        large = np.random.default_rng(1).random(8 << 20, np.float32)
        assert np.array_equal(corpus.predict(server, "plain", "any", {"x": large})["y"], large)

        server.channel.close()
        body = json.dumps(echo).encode()
        with start_post(server, body) as pending:
            server.process.terminate()
            wait_until(lambda: not listens(server.rest_port), "the server drains")
            pending.sendall(body)
            assert pending.recv(4096).endswith(b'{"outputs":1.5}\n')
        server.process.wait(60)


def check_tls(work: pathlib.Path) -> None:
    key, cert = work / "key.pem", work / "cert.pem"
    subprocess.run([TOOLS / "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert,
                    "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    fields = {"server_key": key, "server_cert": cert, "custom_ca": cert}
    text = "".join(f"{name}: {json.dumps(path.read_text())}\n" for name, path in fields.items()) + "client_verify: true"
    with serve(RUNNEL, str(PLAIN), f"--ssl_config_file={write(work / 'ssl', text)}", "--rest_api_enable_tls") as server:
        for identity, code in ((), "UNAVAILABLE"), ((key.read_bytes(), cert.read_bytes()), "OK"):
            credentials = grpc.ssl_channel_credentials(cert.read_bytes(), *identity)
            server.channel = grpc.secure_channel(f"127.0.0.1:{server.grpc_port}", credentials, server.options)
            assert server.failure("GetModelStatus", model_spec={"name": "plain"}) == code
        server.url = server.url.replace("http", "https")
        server.http.verify, server.http.cert = str(cert), (str(cert), str(key))
        assert server.state("plain", 1) == "AVAILABLE"


def resident_mb(server: Server) -> int:
    pages = int(pathlib.Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") >> 20


def save_large_model(folder: pathlib.Path, value: float) -> None:
    """Saves a table of 100 MB, with a warm-up request."""
    root = tf.Module()
    root.table = tf.Variable(tf.fill([25_000_000], value))
    look_up = tf.function(lambda x: {"y": tf.gather(root.table, x)}, [tf.TensorSpec([None], tf.int32)])
    tf.saved_model.save(root, str(folder), look_up)
    (folder / "assets.extra").mkdir()
    request = TYPES["PredictRequest"](inputs={"x": tf.make_tensor_proto([1])}).SerializeToString()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        writer.write(bytes([6 << 3 | 2, len(request) + 2, 1 << 3 | 2, len(request)]) + request)  # predict_log.request


def check_swaps(work: pathlib.Path) -> None:
    swaps, damaged, base = 30, 15, work / "table"
    base.mkdir()
    for parity in 0, 1:
        save_large_model(work / str(parity), float(parity))

    def publish(version: int) -> None:
        shutil.copytree(work / str(version % 2), work / "next", copy_function=os.link)
        if version == damaged:
            (shard,) = (work / "next/variables").glob("*.data-*")
            data = bytearray(shard.read_bytes())
            data[50_000_000] ^= 1
            shard.unlink()
            shard.write_bytes(data)
        (work / "next").rename(base / str(version))

    publish(0)
    script = write(work / "post.lua", "wrk.method = 'POST'\nwrk.body = '{\"instances\": [7]}'\n")
    with serve(RUNNEL, str(base), "--file_system_poll_wait_seconds=0.05") as server:
        command = [TOOLS / "wrk", "-t1", "-c8", "-d150s", "--timeout=60s", "--latency", "-s", script,
                   server.url + "/v1/models/table:predict"]
        memory = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as load:
            try:
                for version in range(1, swaps + 1):
                    publish(version)
                    state, serving = ("END", version - 1) if version == damaged else ("AVAILABLE", version)
                    wait_until(lambda: server.state("table", version) == state, f"version {version} is {state}")
                    assert server.rest("table:predict", {"instances": [7]}) == {"predictions": [serving % 2]}
                    wait_until(lambda: resident_mb(server) < 190, "the old version is freed")
                    memory.append(resident_mb(server))
                assert load.poll() is None, "wrk ended before the swaps did"
            finally:
                load.send_signal(signal.SIGINT)
            report = load.communicate()[0]
        print(" ".join(line.strip() for line in report.splitlines() if re.search("requests in|99%", line)))
        print("resident MB after each swap:", *memory)
        publish(swaps + 1)
        wait_until(lambda: server.state("table", swaps + 1) == "AVAILABLE", "the last version is loaded")
        wait_until(lambda: resident_mb(server) < 190, "the old version is freed")
        print("resident MB after a swap at rest:", resident_mb(server))
        assert re.search(r"[1-9]\d* requests in", report) and "Non-2xx" not in report and "errors" not in report, report


def check_bucket(work: pathlib.Path) -> None:
    (port,), taxi = free_ports(1), CORPUS / "tfx_chicago_taxi"
    base = work / "bucket/models" / taxi.name
    shutil.copytree(taxi, base / "1")
    for i in range(1100):  # which sort before the versions, so that those are on the second page
        (base / f"-{i}").touch()
    env = {
        "HOME": str(work), "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }
    command = [TOOLS / "rclone", "serve", "s3", "-q", f"--addr=127.0.0.1:{port}", "--auth-key=dummy,dummy-secret",
               "--dir-cache-time=0s", work]
    with subprocess.Popen(command, env={"HOME": str(work)}) as store:
        try:
            wait_until(lambda: listens(port), "the store listens")
            url = f"s3://bucket/models/{taxi.name}?use_path_style=true&endpoint={env['AWS_ENDPOINT_URL']}"
            with serve(RUNNEL, url, env=env) as server:
                print(corpus.check_model(server, taxi, {"gRPC": corpus.predict}), "answers match")
                save_large_model(work / "large", 3.0)  # of many blocks
                (work / "large").rename(base / "2")
                wait_until(lambda: server.state(taxi.name, 2) == "AVAILABLE", "version 2 is loaded")
                assert server.rest(taxi.name + ":predict", {"instances": [0, 24_999_999]}) == {"predictions": [3, 3]}
        finally:
            store.terminate()


def main() -> None:
    for check in check_corpus, check_configuration, check_limits, check_tls, check_swaps, check_bucket:
        if len(sys.argv) == 4 or check.__name__ in sys.argv[4:]:
            with tempfile.TemporaryDirectory() as work:
                start = time.monotonic()
                check(pathlib.Path(work))
                print(f"ok {check.__name__} ({time.monotonic() - start:.1f} s)", flush=True)


if __name__ == "__main__":
    main()
