"""A stream whose update was interrupted rejects further use."""

import pickle
import sys
from itertools import count

import pytest

import gpureg
from tests.support.series import make_random_walk

AGGREGATOR_MODULES = ("gpureg._stream.aggregators", "gpureg._stream.row_buffers")


def call_with_interrupt(method, values, event_index):
    """Call `method(values)`, and return whether it was interrupted.

    KeyboardInterrupt is raised at the call or return with `event_index`, among those of the
    functions that the stream's aggregator calls.
    """
    event_indices = count()

    def raise_interrupt(frame, event, _):
        caller_module = frame.f_back and frame.f_back.f_globals["__name__"]
        is_counted = caller_module in AGGREGATOR_MODULES and event != "c_exception"
        if is_counted and next(event_indices) == event_index:
            raise KeyboardInterrupt

    previous_profiler = sys.getprofile()
    sys.setprofile(raise_interrupt)
    try:
        method(values)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(previous_profiler)
    return False


@pytest.mark.parametrize("method_name", ["update", "extend"])
@pytest.mark.parametrize("win", [97, gpureg.Expanding()])
def test_interrupted_stream_raises_on_every_later_call(tmp_path, win, method_name):
    y, original = make_random_walk((3, 130)), gpureg.Stream(win, stats="slope")
    original.extend(y[:, :127])
    original.save(path := tmp_path / "saved")
    saved_bytes = path.read_bytes()
    for event_index in count():
        stream = pickle.loads(pickle.dumps(original))
        stream.update(y[:, 127])
        values = y[:, 128] if method_name == "update" else y[:, 128:]
        if not call_with_interrupt(getattr(stream, method_name), values, event_index):
            break
        for method, argument in (stream.update, y[:, 0]), (stream.extend, y), (stream.save, path):
            with pytest.raises(ValueError, match=r"was interrupted .* load a saved copy"):
                method(argument)
    assert event_index > 2
    assert path.read_bytes() == saved_bytes


def test_interrupted_growth_of_a_window_in_time():
    stream = gpureg.Stream(gpureg.Duration(100), stats="slope")
    stream.update(1.0, time=0)
    assert call_with_interrupt(lambda y: stream.extend(y, time=range(1, 51)), range(50), 30)
    with pytest.raises(ValueError, match="was interrupted"):
        stream.update(1.0, time=60)
