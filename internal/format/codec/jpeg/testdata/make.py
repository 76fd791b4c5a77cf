"""Writes JPEG files with libjpeg-turbo's cjpeg, and beside each the pixels that TensorFlow decodes, as PNG."""

import pathlib
import subprocess

import numpy as np
import tensorflow as tf

FILES = {
    "chequer420": ["-sample", "2x2"],
    "progressive422": ["-sample", "2x1", "-progressive"],
    "restart440": ["-sample", "1x2", "-restart", "2B"],
    "rgb": ["-rgb"],
}
MODES = {
    "fast": {},
    "accurate": {"dct_method": "INTEGER_ACCURATE"},
    "blocky": {"fancy_upscaling": False},
    "grey": {"channels": 1},
    "half": {"ratio": 2},
}


def chequerboard(height: int, width: int) -> np.ndarray:
    y, x = np.mgrid[:height, :width]
    return np.array([[230, 20, 40], [10, 90, 240]], np.uint8)[((y + 3) // 8 + (x + 3) // 8) % 2]


def main() -> None:
    folder = pathlib.Path(__file__).parent
    ppm = b"P6 27 19 255\n" + chequerboard(19, 27).tobytes()
    for name, flags in FILES.items():
        data = subprocess.run(["cjpeg", "-optimize", *flags], input=ppm, capture_output=True, check=True).stdout
        (folder / f"{name}.jpg").write_bytes(data)
        for mode, options in MODES.items():
            pixels = tf.io.decode_jpeg(data, **options)
            (folder / f"{name}.{mode}.png").write_bytes(tf.io.encode_png(pixels).numpy())


if __name__ == "__main__":
    main()
