"""Strings, and the parsing of records."""

import functools
import zlib

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from recipe import Call, recipe
from values import MATRIX, exactly, indices, numbers, real, result, sentences, splits

I = exactly


def text(value: bytes | list[bytes]) -> np.ndarray:
    return I(value, "string")


def words(draw: int = 0) -> np.ndarray:
    return numbers("string", 40000, draw=draw)


PUNCTUATION, ENDING = r"[!-/:-@]", r"[a-m]+(ing|ed|s)?"
UTF8 = {"input_encoding": "UTF-8"}
POINTS = indices(0x500, 200000) + 32

recipe("EncodeBase64 StringLower StringStrip StringUpper", lambda t: Call(sentences()))
recipe("DecodeBase64", lambda t: Call(*result("EncodeBase64", sentences())))
recipe("StringLength", lambda t: Call(sentences(), unit="UTF8_CHAR"))
recipe("StringSplit StringSplitV2", lambda t: Call(sentences(), text(b" ")))
recipe("StringJoin", lambda t: Call([words(), words(1)], separator="_"))
recipe("ReduceJoin", lambda t: Call(numbers("string", 2000, 30), I(1), separator=" "))
recipe("UnsortedSegmentJoin", lambda t: Call(words(), indices(2000, 40000), I(2000)), "none")
recipe("Substr", lambda t: Call(words(), I(1, t), I(3, t)))
recipe(
    "StringNGrams",
    lambda t: Call(
        words(), I(splits(2000, 40000), t), separator=" ", ngram_widths=[2], left_pad="", right_pad="", pad_width=0,
        preserve_short_sequences=False,
    ),
)  # fmt: skip
recipe("RegexFullMatch", lambda t: Call(words(), text(ENDING.encode())))
recipe("StaticRegexFullMatch", lambda t: Call(words(), pattern=ENDING))
recipe("RegexReplace", lambda t: Call(sentences(), text(rb"(\w+), "), text(rb"<\1> ")))
recipe("StaticRegexReplace", lambda t: Call(sentences(), pattern=PUNCTUATION, rewrite=""))
recipe("StringToHashBucket StringToHashBucketFast", lambda t: Call(words(), num_buckets=10007))
recipe("StringToHashBucketStrong", lambda t: Call(words(), num_buckets=10007, key=[1, 2]))
recipe("Fingerprint", lambda t: Call(numbers(t, 4000, 20), text(b"farmhash64")))
recipe("AsString", lambda t: Call(numbers(t, 20000)))
recipe("StringToNumber", lambda t: Call(*result("AsString", numbers(t, 40000)), out_type=t))
recipe("StringFormat", lambda t: Call([numbers("float32", 100, 100)], template="%s", summarize=-1), "none")
recipe("UnicodeDecode UnicodeDecodeWithOffsets", lambda t: Call(sentences(), **UTF8), "none")
recipe("UnicodeEncode", lambda t: Call(POINTS, I(splits(2000, len(POINTS)), t), output_encoding="UTF-8"))
recipe("UnicodeScript", lambda t: Call(POINTS))
recipe("UnicodeTranscode", lambda t: Call(sentences(), output_encoding="UTF-16-BE", **UTF8))

RAW = text([row.tobytes() for row in numbers("uint8", 400, 4000)])
recipe("DecodeRaw", lambda t: Call(RAW, out_type=t), checked=0)  # some bytes are no bool
recipe("DecodePaddedRaw", lambda t: Call(RAW, I(4096), out_type=t))
recipe("DecodeCompressed", lambda t: Call(text([zlib.compress(b"".join(sentences()))]), compression_type="ZLIB"))
recipe("SerializeTensor", lambda t: Call(numbers(t, *MATRIX)))
recipe("ParseTensor", lambda t: Call(*result("SerializeTensor", numbers(t, *MATRIX)), out_type=t))
recipe(
    "DecodeCSV",
    lambda t: Call(
        *result("ReduceJoin", *result("AsString", numbers(t, 3000, 12)), I(1), separator=","), [I([], t)] * 12
    ),
    "OUT_TYPE",
)


def example(floats: np.ndarray) -> tf.train.Example:
    record = tf.train.Example()
    record.features.feature["f"].float_list.value.extend(floats)
    record.features.feature["i"].int64_list.value.extend(indices(10**6, len(floats) // 3))
    return record


@functools.cache
def examples() -> list[tf.train.Example]:
    return [example(row) for row in numbers("float32", 2000, 24)]


def serialized(records: list[tf.train.Example] | list[tf.train.SequenceExample]) -> np.ndarray:
    return text([record.SerializeToString(deterministic=True) for record in records])


def sequences(count: int, steps: int) -> np.ndarray:
    record = tf.train.SequenceExample()
    record.feature_lists.feature_list["f"].feature.extend(e.features.feature["f"] for e in examples()[:steps])
    return serialized([record] * count)


NONE, F, IDS = text([]), text(b"f"), text(b"i")
DENSE = {"sparse_types": ["int64"], "dense_shapes": [[24]]}
LISTS = {"feature_list_dense_types": ["float32"], "feature_list_dense_shapes": [[24]]}
recipe("ParseExample", lambda t: Call(serialized(examples()), NONE, [IDS], [F], [real([])], **DENSE), "none")
recipe(
    "ParseExampleV2",
    lambda t: Call(
        serialized(examples()), NONE, NONE, F[None], IDS[None], [real([])], num_sparse=0, sparse_types=[],
        ragged_value_types=["int64"], ragged_split_types=["int64"], dense_shapes=[[24]],
    ),
    "none",
)  # fmt: skip
recipe(
    "ParseSingleExample",
    lambda t: Call(
        serialized([example(numbers("float32", 90000))])[0, ...], [real([])], num_sparse=1, sparse_keys=["i"],
        dense_keys=["f"], sparse_types=["int64"], dense_shapes=[[90000]],
    ),
    "none",
)  # fmt: skip
recipe(
    "ParseSequenceExample",
    lambda t: Call(
        sequences(50, 40), NONE, [], feature_list_dense_missing_assumed_empty=[], context_sparse_keys=[],
        context_dense_keys=[], feature_list_sparse_keys=[], feature_list_dense_keys=["f"], Nfeature_list_dense=1,
        **LISTS,
    ),
    "none",
)  # fmt: skip
recipe(
    "ParseSequenceExampleV2",
    lambda t: Call(
        sequences(50, 40), *[NONE] * 5, F[None], NONE, np.array([False]), [], Nfeature_list_dense=1, **LISTS
    ),
    "none",
)
recipe(
    "ParseSingleSequenceExample",
    lambda t: Call(sequences(1, 2000)[0, ...], NONE, [], [], [], [F], [], text(b""), **LISTS),
    "none",
)
recipe(
    "DecodeJSONExample",
    lambda t: Call(text([json_format.MessageToJson(e).encode() for e in examples()[:300]])),
    checked=0,
)
