"""The models of untuned.py. Each builder writes folder/saved_model, and returns the call's inputs."""

from pathlib import Path

import keras
import numpy as np
from keras import layers
from zoo import application, block, export

from models import Inputs, calibrate, chain, uniform

xception = application("Xception", 151)
efficientnet_v2 = application("EfficientNetV2B1", 192, 255)
resnet_v2 = application("ResNet50V2", 160)
mobilenet_v1 = application("MobileNet", 192, alpha=0.75)


def super_resolution(folder: Path, batch: int) -> Inputs:
    x = keras.Input((90, 120, 3), name="x")
    y = layers.Conv2D(48, 5, padding="same")(x)
    for _ in range(4):
        y = y + 0.2 * layers.Conv2D(48, 3, padding="same")(
            layers.PReLU(shared_axes=[1, 2])(layers.Conv2D(48, 3, padding="same")(y))
        )
    model = keras.Model(x, layers.Conv2D(3, 3, padding="same")(layers.UpSampling2D(interpolation="bilinear")(y)))
    return export(folder, model, uniform(model, batch, 0, 1))


def generator(folder: Path, batch: int) -> Inputs:
    stack: list[keras.Layer] = [layers.Dense(4 * 4 * 256), layers.Reshape((4, 4, 256))]
    for filters in 128, 64, 32:
        stack += [layers.Conv2DTranspose(filters, 4, 2, "same"), layers.BatchNormalization(), layers.LeakyReLU(0.2)]
    model = calibrate(chain((100,), *stack, layers.Conv2DTranspose(3, 4, 2, "same", activation="tanh")), -1, 1)
    return export(folder, model, uniform(model, batch, -1, 1))


def mixer(folder: Path, batch: int) -> Inputs:
    def mlp(y: keras.KerasTensor) -> keras.KerasTensor:
        return layers.Dense(y.shape[-1])(layers.Dense(2 * y.shape[-1], "gelu")(y))

    x = keras.Input((160, 160, 3), name="x")
    y = layers.Reshape((100, 224))(layers.Conv2D(224, 16, 16)(x))
    for _ in range(6):
        y = y + layers.Permute((2, 1))(mlp(layers.Permute((2, 1))(layers.LayerNormalization()(y))))
        y = y + mlp(layers.LayerNormalization()(y))
    model = keras.Model(x, layers.Dense(10)(layers.GlobalAveragePooling1D()(y)))
    return export(folder, model, uniform(model, batch, -1, 1))


def causal_transformer(folder: Path, batch: int) -> Inputs:
    x = keras.Input((300,), dtype="int32", name="x")
    y = layers.Embedding(5000, 160)(x)
    for _ in range(3):
        y = block(y, 5, use_causal_mask=True)
    model = keras.Model(x, layers.Dense(500)(layers.LayerNormalization()(y)))
    return export(folder, model, np.random.randint(5000, size=(batch, 300), dtype="int32"))


def speech(folder: Path, batch: int) -> Inputs:
    model = chain(
        (240, 40),
        layers.Conv1D(96, 11, 2, activation="relu"),
        layers.Bidirectional(layers.LSTM(112, return_sequences=True)),
        layers.LSTM(144, return_sequences=True),
        layers.Dense(29, "softmax"),
    )
    return export(folder, model, uniform(model, batch, -2, 2))


def deep_and_cross(folder: Path, batch: int) -> Inputs:
    x = keras.Input((18,), dtype="int32", name="x")
    y = first = layers.Flatten()(layers.Embedding(50000, 12, "he_normal")(x))
    for _ in range(3):
        y = first * layers.Dense(216)(y) + y
    deep = layers.Dense(96, "swish")(layers.Dense(192, "swish")(first))
    model = keras.Model(x, layers.Dense(1, "sigmoid")(layers.Concatenate()([y, deep])))
    return export(folder, model, np.random.randint(50000, size=(batch, 18), dtype="int32"))
