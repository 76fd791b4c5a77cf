"""Makes regular, irregular and cut-off picture files, and records in codecs.jsonl what TensorFlow does with each.

It needs libjpeg-turbo's cjpeg.
The record is of TensorFlow 2.19.1 with libjpeg-turbo 3.2, libpng 1.6.59 and giflib 5.2.2.
"""

import base64
import json
import pathlib
import random
import re
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

Attrs = dict[str, Any]
# A name, a file, and the calls to make. Among their attributes, "op" names the op, "keep" cuts the file to a length,
# "crop" is a window, and "shape" says that the file is pixels to encode.
Case = tuple[str, bytes, list[Attrs]]

RANDOM = random.Random(1)


def chunk(name: str, body: bytes = b"", damage: int = 0) -> bytes:
    named = name.encode() + body
    return struct.pack(">I", len(body)) + named + struct.pack(">I", zlib.crc32(named) ^ damage)


def header(colour: int, depth: int, interlaced: bool = False) -> bytes:
    return chunk("IHDR", struct.pack(">IIBBBBB", 5, 5, depth, colour, 0, 0, interlaced))


def rows(bits: int, interlaced: bool = False) -> bytes:
    """Five by five random pixels, with each filter in turn."""
    widths = [1, 1, 2, 1, 1, 3, 2, 2, 2, 5, 5] if interlaced else [5] * 5
    return b"".join(bytes([i % 5]) + RANDOM.randbytes((n * bits + 7) // 8) for i, n in enumerate(widths))


def pngs() -> Iterator[Case]:
    def case(name: str, *chunks: bytes, calls: list[Attrs] | None = None) -> Case:
        return "png/" + name, b"\x89PNG\r\n\x1a\n" + b"".join(chunks), calls or [{}]

    def idat(raw: bytes) -> bytes:
        return chunk("IDAT", zlib.compress(raw))

    end, palette, gamma = chunk("IEND"), chunk("PLTE", RANDOM.randbytes(9)), chunk("gAMA", struct.pack(">I", 45455))
    every = [{"op": "DecodePng", "channels": n, "dtype": t} for n in (0, 1, 3, 4) for t in ("uint8", "uint16")]
    for colour, samples, depths in (0, 1, (1, 2, 4, 8, 16)), (2, 3, (8, 16)), (3, 1, (2, 8)), (4, 2, (8, 16)), (6, 4, (8, 16)):
        for depth in depths:
            interlaced = depth in (2, 16) or colour == 2
            yield case(f"colour {colour} of {depth} bits", header(colour, depth, interlaced), palette * (colour == 3),
                       idat(rows(samples * depth, interlaced)), end, calls=every)
    raw, wide, grey = rows(24), rows(48), rows(2)
    rgb, pixels, z, indexed = header(2, 8), idat(raw), zlib.compress(raw), header(3, 2)
    yield case("gamma", rgb, gamma, pixels, end, calls=every[2:4])
    yield case("sRGB with grey pixels", header(2, 16), chunk("sRGB", b"\0"),
               idat(b"".join(b"\0" + RANDOM.randbytes(2) * 3 + RANDOM.randbytes(24) for _ in range(5))), end, calls=every[2:4])
    yield case("gamma of 10 bits", header(2, 16), gamma, chunk("sBIT", b"\n\n\t"), idat(wide), end, calls=every[2:4])
    yield case("gamma after the palette", rgb, palette, gamma, pixels, end, calls=every[2:3])
    alpha = [{}, {"channels": 4}]
    key = chunk("tRNS", b"".join(b"\7" + raw[i:i + 1] for i in (1, 2, 3)))
    yield case("tRNS with surplus bits", rgb, key, pixels, end, calls=alpha)
    yield case("tRNS of grey", header(0, 2), chunk("tRNS", b"\0\1"), idat(grey), end, calls=alpha)
    yield case("tRNS after the pixels", rgb, pixels, key, end, calls=alpha)
    yield case("tRNS with an alpha channel", header(4, 8), chunk("tRNS", b"\0\1"), idat(rows(16)), end, calls=alpha)
    for name, chunks in {
        "tRNS shorter than the palette": palette + chunk("tRNS", b"\1\2"),
        "tRNS longer than the palette": palette + chunk("tRNS", b"\1\2\3\4"),
        "tRNS before the palette": chunk("tRNS", b"\1") + palette,
        "tRNS twice": palette + chunk("tRNS", b"\1") + chunk("tRNS", b"\2"),
        "tRNS with a bad checksum": palette + chunk("tRNS", b"\1", 1),
        "long palette": chunk("PLTE", RANDOM.randbytes(30)),
        "ragged palette": chunk("PLTE", b"abcd"),
        "no palette": b"",
        "two palettes": palette * 2,
    }.items():
        yield case(name, indexed, chunks, idat(grey), end, calls=alpha)
    text = chunk("tEXt", b"a\0b")
    for name, chunks in {
        "text with a bad checksum": chunk("tEXt", b"a\0b", 1) + pixels + end,
        "needless ragged palette": chunk("PLTE", b"ab") + pixels + end,
        "unknown ancillary chunk": chunk("abCd") + pixels + end,
        "unknown critical chunk": chunk("ABCD") + pixels + end,
        "bad chunk name": chunk("a1Cd") + pixels + end,
        "second header": rgb + pixels + end,
        "pixels with a bad checksum": chunk("IDAT", z, 1) + end,
        "empty and split IDAT": chunk("IDAT") + chunk("IDAT", z[:1]) + chunk("IDAT", z[1:]) + end,
        "interrupted IDAT": chunk("IDAT", z[:20]) + text + chunk("IDAT", z[20:]) + end,
        "late IDAT": pixels + text + pixels + end,
        "surplus pixels": idat(raw + bytes(40)) + end,
        "surplus compressed data": chunk("IDAT", z + b"more") + end,
        "too few pixels": idat(raw[:-1]) + end,
        "unknown filter": idat(b"\5" + raw[1:]) + end,
        "bad Adler sum": chunk("IDAT", z[:-4] + b"oops") + end,
        "bad Adler sum in its own chunk": chunk("IDAT", z[:-4]) + chunk("IDAT", b"oops") + end,
        "bad Adler sum after surplus": chunk("IDAT", zlib.compress(raw + b"x")[:-4] + b"oops") + end,
        "no Adler sum": chunk("IDAT", z[:-4]) + end,
        "no IEND": pixels,
        "IEND with a body and a bad checksum": pixels + chunk("IEND", b"x", 1),
        "bytes after IEND": pixels + end + b"more",
    }.items():
        yield case(name, rgb, chunks)
    yield case("text before the header", text, rgb, pixels, end)
    yield case("private chunk before the header", chunk("prIv"), rgb, pixels, end)


def frame(area: tuple[int, int, int, int], codes: list[int], flags: int = 0, palette: bytes = b"") -> bytes:
    """With indices of 7 bits, each code is a byte: 128 clears the table and 129 ends the frame."""
    return b"," + struct.pack("<4HB", *area, flags) + palette + bytes([7, len(codes) + 1, 128, *codes, 0])


def gifs() -> Iterator[Case]:
    def control(flags: int, transparent: int) -> bytes:
        return b"!\xf9\4" + bytes([flags, 0, 0, transparent, 0])

    screen = b"GIF89a" + struct.pack("<HHBBB", 3, 3, 0x81, 0, 0) + RANDOM.randbytes(12)
    first, small = frame((0, 0, 3, 3), [0, 1, 2, 3, 130, 134, 129]), (1, 1, 2, 2)
    second = frame(small, [3, 2, 1, 0, 129])
    for name, rest in {
        "no trailer": second,
        "bytes after the trailer": second + b";more",
        "rubbish between frames": b"\0" + second + b";",
        "overhanging frame": frame((2, 2, 2, 2), [3, 2, 1, 0, 129]) + b";",
        "frame off the screen": frame((9, 9, 2, 2), [3, 2, 1, 0, 129]) + b";",
        "frame larger than the screen": frame((0, 0, 4, 1), [3, 2, 1, 0, 129]) + b";",
        "empty frame": frame((0, 0, 0, 2), [129]) + second + b";",
        "surplus pixels": frame(small, [3, 2, 1, 130, 0, 129]) + b";",
        "too few pixels": frame(small, [3, 2, 129]) + second + b";",
        "no end code": frame(small, [3, 2, 1, 0]) + b";",
        "undefined code": frame(small, [3, 200, 1, 129]) + b";",
        "index beyond the palette": frame(small, [3, 2, 1, 9, 129]) + b";",
        "hidden index beyond the palette": frame((2, 2, 2, 2), [3, 2, 1, 9, 129]) + b";",
        "transparent index beyond the palette": control(1, 9) + frame(small, [3, 2, 1, 9, 129]) + b";",
        "transparency and disposal": control(9, 2) + second + control(13, 0) + first + b";",
        "two controls": control(1, 2) + control(1, 3) + second + b";",
        "long control": b"!\xf9\5\1\0\0\2\0\0" + second + b";",
        "unknown extension": b"!\x77\2ab\1c\0" + second + b";",
        "interlaced with its own palette": frame((0, 0, 1, 6), [0, 1, 1, 0, 1, 0, 129], 0xC0, b"abcdef") + b";",
        "indices of one bit": b"," + struct.pack("<4HB", 0, 0, 2, 1, 0) + b"\1\1\6\0;",
    }.items():
        yield "gif/" + name, screen + first + rest, [{}, {"expand_animations": False}]
    yield "gif/transparent first frame", screen + control(1, 2) + first + b";", [{}]
    yield "gif/no palette", screen[:10] + bytes(3) + first + b";", [{}]
    whole = screen + first + control(1, 2) + second + b";"
    yield "gif/cut", whole, [{"keep": n} for n in range(5, len(whole), 3)]


def bmps() -> Iterator[Case]:
    for name, start, height, bits, size in (
        ("24 bits", 54, 2, 24, 24), ("top down", 54, -2, 32, 24), ("palette", 62, 2, 8, 8), ("long header", 138, 2, 32, 24),
        ("16 bits", 54, 2, 16, 16), ("padded", 54, 2, 24, 26), ("cut", 54, 2, 24, 23),
    ):
        head = (b"BM" + struct.pack("<4I2i2H", 0, 0, start, 40, 3, height, 1, bits)).ljust(start, b"\0")
        yield "bmp/" + name, head + RANDOM.randbytes(size), [{"channels": n} for n in (0, 1, 3, 4)]


def photo(height: int, width: int, channels: int = 3) -> bytes:
    y, x, c = np.mgrid[:height, :width, :channels]
    return (128 + 127 * np.sin(x / (2 + c) + y / 5) * np.sign(np.cos(y / 3 + c))).astype(np.uint8).tobytes()


def cjpeg(*flags: str, script: str = "", side: int = 35) -> bytes:
    with tempfile.NamedTemporaryFile("w") as scans:
        print(script, file=scans, flush=True)
        command = ["cjpeg", "-quality", "30", *flags, *(["-scans", scans.name] if script else [])]
        ppm = b"P6 %d %d 255\n" % (side, side) + photo(side, side)
        return subprocess.run(command, input=ppm, capture_output=True, check=True).stdout


def markers(file: bytes, kinds: bytes) -> list[int]:
    return [m.start() for m in re.finditer(b"\xff[" + kinds + b"]", file)]


def four_channels(adobe: bytes) -> bytes:
    """A file with a scan for each channel, and the second once more as a fourth."""
    file = cjpeg("-sample", "1x1", script="0;1;2;", side=11)
    start, (_, second, third) = markers(file, b"\xc0")[0], markers(file, b"\xda")
    size = b"\xff\xc0\0\x14" + file[start + 4:start + 9] + b"\4" + file[start + 10:start + 19] + b"\4\x11\0"
    fourth = file[second:second + 5] + b"\4" + file[second + 6:third]
    return file[:2] + adobe + file[20:start] + size + file[start + 19:-2] + fourth + file[-2:]


def jpegs() -> Iterator[Case]:
    def case(name: str, file: bytes, *calls: Attrs) -> Case:
        return "jpeg/" + name, file, [{"op": "DecodeAndCropJpeg" if "crop" in c else "DecodeJpeg", **c} for c in calls or [{}]]

    def cuts(file: bytes, step: int, *calls: Attrs) -> list[Attrs]:
        lengths = [*range(markers(file, b"\xda")[0] + 5, len(file), step), len(file) - 2]
        return [{"keep": n, **c} for n in lengths if file[n - 1] != 0xFF for c in calls]  # TensorFlow may hang on 0xff.

    recover, accurate = {"try_recover_truncated": True}, {"dct_method": "INTEGER_ACCURATE"}
    sizes: list[Attrs] = [{}, accurate, {"ratio": 2}, {"ratio": 4}, {"ratio": 8}]
    modes = [*sizes, {"fancy_upscaling": False}, {"ratio": 2, "fancy_upscaling": False}, {"channels": 1},
             {"crop": [15, 17, 3, 2]}, {"crop": [3, 16, 20, 1]}, {"crop": [2, 9, 9, 7], "ratio": 2}]
    for sampling in "2x2", "2x1", "1x2", "4x2", "3x1", "1x1,2x2,1x1":
        yield case("sampling " + sampling, cjpeg("-optimize", "-sample", sampling), *modes)
    for name, adobe in ("CMYK", b""), ("Adobe's CMYK", b"\0"), ("YCCK", b"\2"):
        yield case(name, four_channels(adobe and b"\xff\xee\0\x0eAdobe\0d\0\0\0\0" + adobe), {}, {"ratio": 2}, {"channels": 1})

    plain, restarts, progressive = cjpeg("-optimize"), cjpeg("-optimize", "-restart", "1B"), cjpeg("-progressive")
    yield case("cut", plain, *cuts(plain, 41, {}, recover, {"acceptable_fraction": 0.3}, {"crop": [0, 0, 14, 9]}))
    yield case("cut with restarts", restarts, *cuts(restarts, 37, recover, {"acceptable_fraction": 0.0}))
    yield case("cut progressive", progressive, *cuts(progressive, 23, recover), {"keep": 600, "acceptable_fraction": 0.0})
    long = cjpeg("-grayscale", "-quality", "90", side=56)
    yield case("cut long", long, *cuts(long, 131, recover))
    scan, frame_at, scans = markers(plain, b"\xda")[0], markers(plain, b"\xc0")[0], markers(progressive, b"\xda")
    for n in 1, 2, 5:
        yield case(f"{n} progressive scans and a half", progressive[:scans[n] + 20] + b"\xff\xd9", {}, {"crop": [9, 18, 9, 9]})
    for name, flags in ("arithmetic", ["-restart", "2B"]), ("progressive arithmetic", ["-progressive"]):
        file = cjpeg("-arithmetic", *flags)
        yield case(name, file, {}, *cuts(file, 90, recover), {"keep": len(file) - 9})

    def edit(file: bytes, at: int, drop: int, new: bytes) -> bytes:
        return file[:at] + new + file[at + drop:]

    typical, third = cjpeg(), markers(restarts, b"\xd2")[0]
    tables = markers(typical, b"\xc4")[0]
    for name, file in {
        "early final marker": plain[:scan + 90] + b"\xff\xd9",
        "bytes after the final marker": plain + b"more",
        "bytes before the final marker": edit(plain, len(plain) - 2, 0, b"some more bytes"),
        "rubbish between markers": edit(plain, frame_at, 0, b"ab\xff\0\xff\xff\xd3\xff\1\xff\xe1\0\0\xff"),
        "unknown marker": edit(plain, frame_at, 0, b"\xff\x33\0\2"),
        "unknown marker in the data": edit(plain, scan + 90, 0, b"\xff\x33"),
        "comment in the data": edit(plain, scan + 90, 0, b"\xff\xfe\0\2"),
        "second start": edit(plain, frame_at, 0, b"\xff\xd8"),
        "second scan": plain[:-2] + plain[scan:],
        "bad codes": edit(plain, scan + 60, 0, b"\xff\0" * 5),
        "odd band": edit(plain, scan + 11, 3, b"\5\0\x21"),
        "no Huffman tables": edit(typical, tables, markers(typical, b"\xda")[0] - tables, b""),
        "unused bad Huffman table": edit(plain, scan, 0, b"\xff\xc4\0\x16\3\3" + bytes(18)),
        "bad Huffman table": edit(plain, scan, 0, b"\xff\xc4\0\x15\0\2" + bytes(17)),
        "repeated channel names": edit(edit(plain, frame_at + 13, 1, b"\1"), scan + 7, 1, b"\1"),
        "restart lost": edit(restarts, third, 2, b""),
        "restart twice": edit(restarts, third, 0, b"\xff\xd2"),
        "restart one ahead": edit(restarts, third, 2, b"\xff\xd3"),
        "restart far off": edit(restarts, third, 2, b"\xff\xd6"),
        "refinement from the wrong bit": edit(progressive, scans[-1] + 9, 1, b"\x20"),
    }.items():
        yield case(name, file)
    yield case("fractional sampling", edit(cjpeg("-optimize", "-sample", "3x1"), frame_at + 14, 1, b"\x21"), {}, {"channels": 1})
    yield case("vast coefficients", edit(plain, 25, 64, b"\xff" * 64), *sizes)

    choices: list[Attrs] = [{}, {"quality": 0}, {"quality": 100, "optimize_size": True}, {"progressive": True},
                            {"chroma_downsampling": False, "density_unit": "cm", "x_density": 7, "xmp_metadata": "<a/>"}]
    for shape in [18, 21, 3], [9, 17, 1]:
        yield f"jpeg/encode {shape[2]} channels", photo(*shape), [{"op": "EncodeJpeg", "shape": shape, **c} for c in choices]


def answer(file: bytes, call: Attrs) -> str:
    """The shape of the result and the CRC-32 of its bytes."""
    attrs = dict(call)
    op, file = getattr(tf.raw_ops, attrs.pop("op", "DecodeImage")), file[:attrs.pop("keep", None)]
    if "crop" in attrs:
        attrs["crop_window"] = attrs.pop("crop")
    if "shape" in attrs:
        attrs["image"] = np.frombuffer(file, np.uint8).reshape(attrs.pop("shape"))
    else:
        attrs["contents"] = file
    try:
        result = op(**attrs)
    except tf.errors.InvalidArgumentError:
        return "refused"
    return f"[{' '.join(map(str, result.shape))}] {zlib.crc32(result.numpy()):08x}"


def main() -> None:
    with pathlib.Path(__file__).with_suffix(".jsonl").open("w") as out:
        for name, file, calls in (*pngs(), *gifs(), *bmps(), *jpegs()):
            record = {"name": name, "calls": [{**c, "want": answer(file, c)} for c in calls]}
            print(json.dumps({**record, "file": base64.b64encode(file).decode()}, separators=(",", ":")), file=out)


if __name__ == "__main__":
    main()
