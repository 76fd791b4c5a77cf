"""Trains the model of `runnel demo` with Keras, and writes it and a few test pictures beside this script.

Needs TensorFlow 2.19 and the Fashion-MNIST files (on Debian: apt install dataset-fashion-mnist).

    python train.py [FOLDER_WITH_THE_IDX_FILES]
"""

import gzip
import pathlib
import shutil
import sys

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

HERE = pathlib.Path(__file__).parent
PICTURES = 8


def read(folder: pathlib.Path, part: str) -> tuple[npt.NDArray[np.uint8], npt.NDArray[np.uint8]]:
    """Returns the pictures and labels of one part of the data set."""
    pictures = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(pictures, np.uint8, offset=16)
    return pixels.reshape(-1, 28, 28, 1), np.frombuffer(labels, np.uint8, offset=8)


def build() -> keras.Model:
    """Returns a small convolutional network that takes grey pixels from 0 to 255."""
    image = keras.Input((28, 28, 1), name="image")
    x = keras.layers.Rescaling(1 / 255)(image)
    for filters in (16, 32):
        x = keras.layers.Conv2D(filters, 3, activation="relu")(x)
        x = keras.layers.MaxPooling2D()(x)
    x = keras.layers.Dense(32, activation="relu")(keras.layers.Flatten()(x))
    return keras.Model(image, keras.layers.Dense(10, activation="softmax")(x))


def main() -> None:
    folder = pathlib.Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(1)
    test_pictures, test_labels = read(folder, "t10k")

    trained = build()
    trained.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
    trained.fit(*read(folder, "train"), batch_size=128, epochs=4, verbose=2)
    print("test loss and accuracy:", trained.evaluate(test_pictures, test_labels, batch_size=500, verbose=0))

    model = build()  # a copy without the optimizer's state
    model.set_weights(trained.get_weights())
    for name in ("model", "pictures"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    model.export(str(HERE / "model"), verbose=False)
    (HERE / "model" / "fingerprint.pb").unlink()

    # The first test picture of each of the first classes to appear, whether or not the model gets it right.
    for i in sorted(np.unique(test_labels, return_index=True)[1])[:PICTURES]:
        name = HERE / "pictures" / f"{i:02}-class{test_labels[i]}.png"
        tf.io.write_file(str(name), tf.io.encode_png(test_pictures[i]))
        scores = model(test_pictures[i : i + 1].astype(np.float32)).numpy()[0]
        print(name.name, scores.argmax(), scores.max())


if __name__ == "__main__":
    main()
