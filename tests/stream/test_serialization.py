"""A stream survives a file or a pickle, and a damaged file is rejected."""

import copy
import json
import os
import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpureg import Decay, Expanding, Stream
from tests.support.series import make_random_walk
from tests.support.streams import RELEASED_FILES, read_archive, save_and_load


def write_archive(path, header, state):
    np.savez(path, header=json.dumps(header), state=state)


@pytest.mark.parametrize("seen", [0, 7, 123])
@pytest.mark.parametrize(
    ("win", "min_periods"),
    [
        *[(100, None), (100, 2)],
        *[(Expanding(), None), (Decay(lam=0.8), None), (Decay(lam=0.9, win=70), 5)],
    ],
)
def test_copy_continues_bit_for_bit(non_cuda_engine, tmp_path, win, min_periods, seen):
    to_numpy = non_cuda_engine.to_numpy
    y = non_cuda_engine.asarray(make_random_walk((5, seen + 18), missing_fraction=0.002))
    stream = Stream(win, stats="slope", min_periods=min_periods, engine=non_cuda_engine.name)
    if seen:
        stream.extend(y[:, :seen])
    copies = [copy.copy(save_and_load(stream, tmp_path)), pickle.loads(pickle.dumps(stream))]
    for index in range(seen, seen + 18):
        expected = to_numpy(stream.update(y[:, index]).slope)
        for stream_copy in copies:
            assert_array_equal(to_numpy(stream_copy.update(y[:, index]).slope), expected)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([10107, 14593, 1, 0], name="permno"),
        pd.Index(["1", 1, 2.5, "é"]),
        pd.Index([date(2025, month, 1) for month in range(1, 5)]),
        pd.date_range("2025", periods=4, tz="Asia/Tokyo"),
        pd.MultiIndex.from_product(
            [["CL", "NG"], pd.date_range("2024", periods=2)], names=["root", "expiry"]
        ),
    ],
    ids=["integers", "mixed", "dates", "zoned", "levels"],
)
def test_labels_survive_a_file(labels, tmp_path):
    y = pd.DataFrame(make_random_walk((12, 4)), pd.bdate_range("2024", periods=12), labels)
    stream = Stream(6, stats="slope", engine="array")
    stream.extend(y[:11])
    slope = save_and_load(stream, tmp_path).update(y.iloc[11, ::-1]).slope
    assert (list(slope.index), slope.index.names) == (list(labels), labels.names)
    assert_allclose(slope, np.polyfit(range(6), y[6:], 1)[0])


def test_other_label_types_need_a_pickle(tmp_path):
    stream, row = Stream(6, engine="array"), pd.Series([1, 2], [Decimal(5), Decimal(7)])
    stream.update(row)
    with pytest.raises(TypeError, match=r"Decimal\('5'\).*pickle the stream"):
        stream.save(tmp_path / "stream")
    assert list(pickle.loads(pickle.dumps(stream)).update(row[::-1]).slope.index) == [5, 7]


def test_other_regressor_key_types_need_a_pickle(tmp_path):
    stream = Stream(2, stats="slope", engine="array")
    stream.update(1, {("a", 1): 0})
    with pytest.raises(TypeError, match="only str and int keys"):
        stream.save(tmp_path / "stream")
    slopes = pickle.loads(pickle.dumps(stream)).update(4, {("a", 1): 1}).slope
    assert slopes == {("a", 1): pytest.approx(3)}


def test_damaged_file_is_rejected_or_loads_unchanged(tmp_path):
    intact_path, path = RELEASED_FILES / "decay-1.gpureg", tmp_path / "damaged"
    intact, expected = intact_path.read_bytes(), pickle.dumps(Stream.load(intact_path))
    with_flipped_bits = (
        intact[:offset] + bytes([intact[offset] ^ 0x11]) + intact[offset + 1 :]
        for offset in range(0, len(intact), 7)
    )
    rejected_count = 0
    for content in b"", b"date,close\n", intact[:-30], pickle.dumps(Stream(5)), *with_flipped_bits:
        path.write_bytes(content)
        try:
            assert pickle.dumps(Stream.load(path)) == expected
        except ValueError as error:
            rejected_count += "damaged' is damaged, or was not written by Stream.save" in str(error)
    assert rejected_count > len(intact) / 8


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("decay-1", {"version": 6}, "format version 6, but this release reads up to 5; upgrade"),
        ("decay-1", {"shape": [4]}, "does not match its header"),
        ("decay-1", {"lam": 7}, "is damaged.*lam=7"),
        ("decay-1", {"format": "other"}, "not written by Stream.save"),
        ("levels-2", {"axes": [{"name": None, "labels": ["a", "b"]}]}, "labels do not match"),
    ],
)
def test_invalid_header_is_rejected(tmp_path, name, changes, message):
    header, state = read_archive(RELEASED_FILES / f"{name}.gpureg")
    write_archive(tmp_path / "changed.npz", header | changes, state)
    with pytest.raises(ValueError, match=message):
        Stream.load(tmp_path / "changed.npz")


def test_failed_save_keeps_the_existing_file(tmp_path, monkeypatch):
    stream, path = Stream(3, engine="array"), tmp_path / "saved"
    stream.update(1)
    stream.save(path)
    path.chmod(0o600)
    stream.update(2)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(OSError, match=r"No space left.*saved"):
            stream.save(path)
    assert (Stream.load(path).seen, list(tmp_path.iterdir())) == (1, [path])
    stream.save(path)
    assert (Stream.load(path).seen, path.stat().st_mode & 0o777) == (2, 0o600)
