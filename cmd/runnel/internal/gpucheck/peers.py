"""Times the ResNet-50 of resnet.go in JAX or PyTorch.

Usage: peers.py jax|torch BATCH SIZE RUNS. Prints the median nanoseconds of inference and of a training step, and the
kind of device.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

STAGES, WIDTH, CLASSES, LEARNING_RATE = (3, 4, 6, 3), 64, 1000, 1e-3

Layer = Callable[[Any, int], Any]
Steps = tuple[Callable[[], Any], Callable[[], Any], str]


def layers() -> Iterator[tuple[int, int, int]]:
    """Yields the window, input channels and output channels of each layer."""
    yield 7, 3, WIDTH
    channels = WIDTH
    for stage, blocks in enumerate(STAGES):
        narrow = WIDTH << stage
        yield 1, channels, 4 * narrow
        for _ in range(blocks):
            yield from ((1, channels, narrow), (3, narrow, narrow), (1, narrow, 4 * narrow))
            channels = 4 * narrow
    yield 1, channels, CLASSES


def resnet(x: Any, layer: Layer, relu: Callable[[Any], Any], pool: Callable[[Any], Any], space: tuple[int, int]) -> Any:
    x = pool(relu(layer(x, 2)))
    for stage, blocks in enumerate(STAGES):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            shortcut = x if block else layer(x, stride)
            x = relu(layer(relu(layer(relu(layer(x, 1)), stride)), 1) + shortcut)
    return layer(x.mean(space, keepdims=True), 1).reshape(-1, CLASSES)


def with_jax(batch: int, size: int) -> Steps:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Runnel holds memory too
    import jax
    import jax.numpy as jnp

    key = jax.random.key(0)
    weights = [(jax.random.normal(key, (k, k, i, o)) / (k * k * i) ** 0.5, jnp.zeros(o)) for k, i, o in layers()]
    pictures, labels = jax.random.normal(key, (batch, size, size, 3)), jax.random.randint(key, (batch,), 0, CLASSES)

    def logits(weights: Any, x: Any) -> Any:
        rest = iter(weights)

        def layer(x: Any, stride: int) -> Any:
            w, b = next(rest)
            formats = ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(x, w, (stride, stride), "SAME", dimension_numbers=formats) + b

        def pool(x: Any) -> Any:
            return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

        return resnet(x, layer, jax.nn.relu, pool, (1, 2))

    def loss(weights: Any, x: Any, y: Any) -> Any:
        return -(jax.nn.log_softmax(logits(weights, x)) * jax.nn.one_hot(y, CLASSES)).sum(1).mean()

    def descend(weights: Any, x: Any, y: Any) -> tuple[Any, Any]:
        value, gradients = jax.value_and_grad(loss)(weights, x, y)
        return value, jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients)

    infer, step = jax.jit(lambda w, x: logits(w, x).mean()), jax.jit(descend, donate_argnums=0)

    def train() -> Any:
        nonlocal weights
        value, weights = step(weights, pictures, labels)
        return value

    return lambda: infer(weights, pictures), train, jax.default_backend()


def with_torch(batch: int, size: int) -> Steps:
    import torch
    from torch.nn import functional

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_default_device(device)
    torch.backends.cudnn.benchmark = True
    weights = [
        t.requires_grad_()
        for k, i, o in layers()
        for t in ((torch.randn(o, i, k, k) / (k * k * i) ** 0.5).to(memory_format=torch.channels_last), torch.zeros(o))
    ]
    pictures = torch.randn(batch, 3, size, size).to(memory_format=torch.channels_last)
    labels, optimizer = torch.randint(CLASSES, (batch,)), torch.optim.SGD(weights, LEARNING_RATE)

    def logits() -> Any:
        rest = iter(weights)

        def layer(x: Any, stride: int) -> Any:
            w = next(rest)
            return functional.conv2d(x, w, next(rest), stride, w.shape[-1] // 2)

        return resnet(pictures, layer, torch.relu, lambda x: functional.max_pool2d(x, 3, 2, 1), (2, 3))

    def infer() -> Any:
        with torch.no_grad():
            return logits().mean()

    def train() -> Any:
        optimizer.zero_grad()
        value = functional.cross_entropy(logits(), labels)
        value.backward()
        optimizer.step()
        return value.detach()

    return infer, train, device


def median(step: Callable[[], Any], runs: int) -> int:
    times = []
    for _ in range(1 + runs):  # the first compiles
        start = time.perf_counter_ns()
        float(step())
        times.append(time.perf_counter_ns() - start)
    return statistics.median_high(times[1:])


def main() -> None:
    batch, size, runs = map(int, sys.argv[2:])
    infer, train, device = {"jax": with_jax, "torch": with_torch}[sys.argv[1]](batch, size)
    print(median(infer, runs), median(train, runs), device)


if __name__ == "__main__":
    main()
