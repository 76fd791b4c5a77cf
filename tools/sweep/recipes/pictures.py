"""Codecs, resizing, colour and boxes."""

import io
import struct

import numpy as np
from recipe import Call, recipe
from values import PHOTO, boxes, exactly, numbers, photo, positive, real, result

I = exactly
SIZE, RESIZED = I([224, 224]), (1, 224, 224, 3)
FEATURES, CROPS = (1, 38, 50, 64), (50, 14, 14, 64)
REGIONS = (boxes(50), I([0] * 50))
TURN = real([[0.875, -0.25, 30.0625, 0.25, 0.875, -20.0625, 0, 0]])


def jpeg() -> np.ndarray:
    return result("EncodeJpeg", photo(), quality=85)[0]


def bmp() -> np.ndarray:
    pixels = photo()
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + pixels.size, 54, 40, pixels.shape[1], pixels.shape[0], 1, 24)
    return I(header + pixels.tobytes(), "string")


def gif() -> np.ndarray:
    """A grey picture whose codes are all literal: a clear code every 126 pixels keeps them one byte wide."""
    grey = (photo()[..., 0] // 2).ravel()
    file = io.BytesIO()
    file.write(
        struct.pack("<6sHHBBB", b"GIF89a", 640, 480, 0xF6, 0, 0) + bytes(np.repeat(np.arange(0, 256, 2), 3).tolist())
    )
    file.write(struct.pack("<cHHHHBB", b",", 0, 0, 640, 480, 0, 7))
    for start in range(0, grey.size, 126):
        run = grey[start : start + 126].tobytes()
        file.write(bytes([len(run) + 1, 128]) + run)
    return I(file.getvalue() + b"\x01\x81\x00;", "string")


recipe("DecodeJpeg DecodeImage", lambda t: Call(jpeg()), over="none")
recipe("DecodeAndCropJpeg", lambda t: Call(jpeg(), I([100, 100, 300, 400])))
recipe("DecodePng", lambda t: Call(*result("EncodePng", photo()), dtype=t))
recipe("DecodeBmp", lambda t: Call(bmp()))
recipe("DecodeGif", lambda t: Call(gif()))
recipe("EncodeJpeg", lambda t: Call(photo()), checked=0)
recipe("EncodeJpegVariableQuality", lambda t: Call(photo(), I(80)), checked=0)
recipe("EncodePng", lambda t: Call(I(photo(), t)), checked=0)

recipe("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor", lambda t: Call(positive(t, *PHOTO), SIZE))
recipe("ResizeBicubicGrad ResizeBilinearGrad", lambda t: Call(numbers("float32", *RESIZED), positive(t, *PHOTO)))
recipe("ResizeNearestNeighborGrad", lambda t: Call(numbers(t, *RESIZED), I(PHOTO[1:3])))
SCALING = (real([224 / 360, 224 / 400]), real([0, 0]))
recipe("ScaleAndTranslate", lambda t: Call(positive(t, *PHOTO), SIZE, *SCALING))
recipe("ScaleAndTranslateGrad", lambda t: Call(numbers(t, *RESIZED), positive(t, *PHOTO), *SCALING))
recipe("CropAndResize", lambda t: Call(positive(t, *FEATURES), *REGIONS, I(CROPS[1:3])))
recipe("CropAndResizeGradBoxes", lambda t: Call(numbers("float32", *CROPS), positive(t, *FEATURES), *REGIONS))
recipe("CropAndResizeGradImage", lambda t: Call(numbers("float32", *CROPS), *REGIONS, I(FEATURES), T=t))
recipe("ExtractGlimpse ExtractGlimpseV2", lambda t: Call(positive("float32", *PHOTO), SIZE, real([[0, 0]])))
recipe("ImageProjectiveTransformV2", lambda t: Call(positive(t, *PHOTO), TURN, SIZE, interpolation="BILINEAR"))
recipe("ImageProjectiveTransformV3", lambda t: Call(positive(t, *PHOTO), TURN, SIZE, real(0), interpolation="NEAREST"))

recipe("AdjustContrastv2 AdjustHue AdjustSaturation", lambda t: Call(positive(t, *PHOTO), real(0.4)))
recipe("HSVToRGB RGBToHSV", lambda t: Call(positive(t, *PHOTO)))
recipe("DrawBoundingBoxes", lambda t: Call(positive(t, *PHOTO), boxes(1, 100)))
recipe("DrawBoundingBoxesV2", lambda t: Call(positive(t, *PHOTO), boxes(1, 100), positive("float32", 5, 3)))


def candidates(t: str) -> list[np.ndarray]:
    return [boxes(5000, dtype=t), positive(t, 5000), I(200)]


recipe("NonMaxSuppression", lambda t: Call(*candidates("float32")))
recipe("NonMaxSuppressionV2", lambda t: Call(*candidates(t), I(0.5, t)))
recipe("NonMaxSuppressionV3 NonMaxSuppressionV4", lambda t: Call(*candidates(t), I(0.5, t), I(0.2, t)))
recipe("NonMaxSuppressionV5", lambda t: Call(*candidates(t), I(0.5, t), I(0.2, t), I(0.3, t)))
recipe(
    "NonMaxSuppressionWithOverlaps",
    lambda t: Call(positive("float32", 600, 600), positive("float32", 600), I(200), real(0.89), real(0.2)),
)
recipe(
    "CombinedNonMaxSuppression",
    lambda t: Call(boxes(1, 2000, 1), positive("float32", 1, 2000, 20), I(50), I(100), real(0.5), real(0.5)),
)
