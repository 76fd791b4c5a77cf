"""encoder.py FOLDER: exports a three-layer encoder with random weights, for sequences of any length."""

import sys

import keras
from keras import layers

x = y = keras.Input((None, 384), name="x")
for _ in range(3):
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(12, 32)(y, y))
    y = layers.LayerNormalization()(y + layers.Dense(384)(layers.Dense(1536, "gelu")(y)))
keras.Model(x, y).export(sys.argv[1], verbose=False)
