"""Scenarios for the cluster check, in which TensorFlow's optimizers rewrite a function before they send it.

Each is compared with the same ops run one by one on the client. TF_ENABLE_ONEDNN_OPTS decides what the worker meets.
"""
import itertools

import tensorflow as tf

from harness import CLIENT, W0, expect, function, matrix, scenario

nn = tf.nn
ACTIVATIONS = [
    tf.identity, nn.relu, nn.relu6, nn.elu, tf.tanh, tf.sigmoid, nn.gelu,
    lambda x: nn.gelu(x, approximate=True),
    nn.leaky_relu,  # with its default slope, since oneDNN's optimizer loses any other after a residual
    lambda x: x * tf.sigmoid(x),
    lambda x: nn.relu6(x + 3.0) * (1 / 6) * x,
    lambda x: x * tf.tanh(nn.softplus(x)),
]
IMAGE, VOLUME, FILTER, FILTER3 = (2, 7, 6, 3), (2, 4, 5, 6, 3), (3, 2, 3, 4), (2, 3, 2, 3, 4)


def check(f, *shapes, gradients=False, tolerance=1e-3):
    def run(*args):
        with tf.GradientTape() as tape:
            tape.watch(args)
            results = tf.nest.flatten(f(*args))
            loss = tf.reduce_sum(tf.sin(results[0])) if gradients else None
        return results + (list(tape.gradient(loss, args)) if gradients else [])

    @function
    def remote(*args):
        with tf.device(W0):
            return run(*args)

    with tf.device(CLIENT):
        args = [tf.constant(2 * matrix(i, *shape)) for i, shape in enumerate(shapes)]
        wanted = run(*args)
    for got, want in zip(remote(*args), wanted, strict=True):
        expect(got, want.numpy(), on=W0, tolerance=tolerance)


def conv(x, w, padding="SAME"):
    return nn.conv2d(x, w, 1, padding)


def conv3(x, w, padding="SAME"):
    return nn.conv3d(x, w, [1] * 5, padding)


def depthwise(x, w):
    return nn.depthwise_conv2d(x, w, [1] * 4, "SAME")


def batch_norm(x, scale, offset, training=False):
    moments = {} if training else {"mean": matrix(8, x.shape[-1]), "variance": 2 + matrix(9, x.shape[-1])}
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, epsilon=0.1, is_training=training, **moments)


PRODUCTS = [  # with the shapes of the operands and of the result
    (lambda x, w: tf.matmul(x, w, transpose_b=True), (5, 3), (4, 3), (5, 4)),
    (conv, IMAGE, FILTER, (2, 7, 6, 4)),
    (conv3, VOLUME, FILTER3, (2, 4, 5, 6, 4)),
    (depthwise, IMAGE, (3, 3, 3, 2), (2, 7, 6, 6)),
]


@scenario(timeout=120)
def rewritten_layers(cluster):
    for (product, x, w, y), activation in itertools.product(PRODUCTS, ACTIVATIONS):
        check(lambda x, w, b: activation(nn.bias_add(product(x, w), b)), x, w, y[-1:])
        check(lambda x, w, b, r: activation(nn.bias_add(product(x, w), b) + r), x, w, y[-1:], y)
    for product, x, w, y in PRODUCTS:
        check(lambda x, w, b: nn.leaky_relu(nn.bias_add(product(x, w), b), 0.3), x, w, y[-1:])
        check(lambda x, w, b: nn.relu(product(x, w) + b), x, w, (1,) * (len(y) - 1) + y[-1:])
    for activation in ACTIVATIONS:
        check(lambda x: activation(x), (5, 3))
        check(lambda x, w, s, o: activation(batch_norm(conv(x, w), s, o)[0]), IMAGE, FILTER, (4,), (4,))


@scenario()
def rewritten_padding_and_layouts(cluster):
    pads, pads3 = [[0, 0], [1, 2], [0, 3], [0, 0]], [[0, 0], [1, 0], [1, 2], [0, 3], [0, 0]]
    for padding in ("VALID", "SAME"):
        check(lambda x, w: conv(tf.pad(x, pads), w, padding), IMAGE, FILTER)
        check(lambda x, w, b: nn.relu(nn.bias_add(conv(tf.pad(x, pads), w, padding), b)), IMAGE, FILTER, (4,))
        check(lambda x, w: conv3(tf.pad(x, pads3), w, padding), VOLUME, FILTER3)
        check(lambda x, w, b: nn.bias_add(conv3(tf.pad(x, pads3), w, padding), b), VOLUME, FILTER3, (4,))

    def channels_first(f):
        def g(x, *rest):
            axes = list(range(2, x.shape.rank))
            y = f(tf.transpose(x, [0, *axes, 1]), *rest)
            return tf.transpose(y, [0, axes[-1], *(a - 1 for a in axes)])
        return g

    check(channels_first(conv), (2, 3, 7, 6), FILTER)
    check(channels_first(conv3), (2, 3, 4, 5, 6), FILTER3)
    check(channels_first(lambda x: nn.max_pool3d(x, 2, 1, "SAME")), (2, 3, 4, 5, 6))


@scenario()
def rewritten_gradients(cluster):
    for product, x, w, y in PRODUCTS:
        check(lambda x, w, b: nn.bias_add(product(x, w), b), x, w, y[-1:], gradients=True)
    for pool, shape in zip((nn.max_pool2d, nn.avg_pool2d, nn.max_pool3d, nn.avg_pool3d), 2 * [IMAGE] + 2 * [VOLUME]):
        check(lambda x: pool(x, 3, 2, "SAME"), shape, gradients=True)
    for training in (False, True):
        check(lambda x, s, o: batch_norm(x, s, o, training)[:3 if training else 1], IMAGE, (3,), (3,), gradients=True)
        check(lambda x, s, o: nn.relu(batch_norm(x, s, o, training)[0]), IMAGE, (3,), (3,), gradients=True)
        check(lambda x, s, o: nn.relu(batch_norm(x, s, o, training)[0]), IMAGE, (3,), (3,))


@scenario()
def rewritten_attention(cluster):
    q, k = (2, 3, 5, 4), (2, 3, 6, 4)
    check(lambda q, k, mask: nn.softmax(tf.matmul(q, k, adjoint_b=True) * 0.5 + mask), q, k, (2, 1, 5, 6))
    check(lambda q, k: tf.matmul(q, k, adjoint_b=True) * 0.5, q, k)
    check(lambda q, k: tf.einsum("bhqd,bhkd->bqhk", q, k), q, k, gradients=True)
    check(lambda q: tf.transpose(q, [3, 0, 2, 1]) + 1, q)


@scenario()
def rewritten_norms(cluster):
    def norm(x, axes, scale, offset):
        mean = tf.reduce_mean(x, axes, keepdims=True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), axes, keepdims=True)
        return nn.batch_normalization(x, mean, variance, offset, scale, 0.001)  # the optimizer loses any other epsilon

    check(lambda x: norm(x, [2], matrix(5, 8), matrix(6, 8)), (2, 5, 8))
    for activation in (tf.identity, nn.relu, nn.leaky_relu):
        for shape, axes, each in ((IMAGE, [1, 2], (3,)), (IMAGE, [2, 3], (1, 7, 1, 1)), (VOLUME, [1, 2, 3], (3,))):
            check(lambda x: activation(norm(x, axes, matrix(5, *each), matrix(6, *each))), shape)


@scenario()
def rewritten_others(cluster):
    check(lambda x: tf.exp(tf.tanh(tf.abs(x))), (5, 3))
    check(lambda x: tf.strings.to_hash_bucket_fast(tf.as_string(tf.cast(x * 99, tf.int64)), 17) + 1, (5, 3))

    def round_trip(x):
        quantized = tf.quantization.quantize(x, -2.0, 2.0, tf.qint8, mode="SCALED", round_mode="HALF_TO_EVEN")
        return tf.quantization.dequantize(*quantized, mode="SCALED")

    check(round_trip, IMAGE, tolerance=0.02)  # oneDNN's own kernel is up to one level away from the standard one
