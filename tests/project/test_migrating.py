"""Each row of docs/migrating.md is compared with the library that it names."""

import re
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.markdown import list_code_blocks, read_page

INTRODUCTION, *_sections = read_page("docs/migrating.md").split("\n## ")
SECTIONS_BY_PEER = dict(section.split("\n", 1) for section in _sections)
TABLE_ROW = re.compile(r"\| `([^`]+)` \| `([^`]+)` \| (Same|Differs) \|")
QLIB_SKIP_REASON = (
    "needs qlib: pip install --no-deps pyqlib; "
    "pip install joblib pydantic-settings python-redis-lock requests ruamel.yaml"
)
# On this data, the peers' uncentred running sums are accurate to about 1e-12.
TOLERANCES = {"rtol": 1e-10, "atol": 1e-10}


class Row(NamedTuple):
    peer: str
    peer_call: str
    gpureg_call: str
    differs_with_missing: bool


def parse_rows(peer):
    """Yield the rows of the table for `peer`. A row in any other format raises."""
    _header, _separator, *lines = re.findall(r"^\|.*", SECTIONS_BY_PEER[peer], re.MULTILINE)
    for line in lines:
        peer_call, gpureg_call, comparison = TABLE_ROW.fullmatch(line).groups()
        yield Row(peer, peer_call, gpureg_call, comparison == "Differs")


ROWS = [row for peer in SECTIONS_BY_PEER for row in parse_rows(peer)]


def make_prices(has_missing):
    """Return three correlated price series, with any missing values at different indices."""
    steps = np.random.default_rng(5).normal(size=(3, 200))
    steps[0] += 0.8 * steps[1] - 0.3 * steps[2]
    y, x, z = 5 * np.exp(0.05 * steps.cumsum(axis=1))
    if has_missing:
        y[[70, 71, 72, 110]] = x[[72, 95]] = z[125] = np.nan
    return {"y": y, "x": x, "z": z}


@cache
def build_namespace(peer, has_missing):
    """Run the code blocks for `peer`, with gpureg on the array engine, and return their globals."""
    namespace = make_prices(has_missing)
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in "mean", "polyfit", "regress", "slope", "std":
            monkeypatch.setattr(gpureg, name, partial(getattr(gpureg, name), engine="array"))
        for code in list_code_blocks(INTRODUCTION + SECTIONS_BY_PEER[peer], "python"):
            exec(code, namespace)
    return namespace


def evaluate_qlib_formula(formula, close):
    """Evaluate `formula` with qlib's operators, on the in-memory series `close`."""
    with np.errstate():  # The import changes NumPy's error handling.
        ops = pytest.importorskip("qlib.data.ops", reason=QLIB_SKIP_REASON)

    class Close(ops.Feature):
        def _load_internal(self, *_):
            return pd.Series(close)

    expression = eval(formula.replace("$", ""), {**vars(ops), "close": Close()})
    return expression.load(close.tobytes(), None, None, "day")  # qlib caches by instrument name.


def evaluate_call(call, peer, has_missing):
    namespace = build_namespace(peer, has_missing)
    result = evaluate_qlib_formula(call, namespace["y"]) if "$" in call else eval(call, namespace)
    if peer == "polars-ols" and isinstance(result, namespace["pl"].Expr):
        result = namespace["table"].select(result).to_numpy().T.squeeze()
    return np.asarray(result, float)


@pytest.mark.parametrize("has_missing", [False, True], ids=["complete", "missing"])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.peer_call)
def test_row_matches_its_peer(row, has_missing):
    expected = evaluate_call(row.peer_call, row.peer, has_missing)
    actual = evaluate_call(row.gpureg_call, row.peer, has_missing)
    assert actual.shape == expected.shape
    assert np.isfinite(actual).mean() > 0.1
    if has_missing and row.differs_with_missing:
        assert not np.allclose(actual, expected, equal_nan=True, **TOLERANCES)
    else:
        assert_allclose(actual, expected, **TOLERANCES)


@pytest.mark.parametrize(
    "row",
    [row for row in ROWS if "Expanding" in row.gpureg_call and row.differs_with_missing],
    ids=lambda row: row.peer_call,
)
def test_expanding_differs_only_at_missing_values(row):
    actual = pd.Series(evaluate_call(row.gpureg_call, row.peer, has_missing=True)).ffill()
    assert_allclose(actual, evaluate_call(row.peer_call, row.peer, has_missing=True), **TOLERANCES)


def test_the_page_covers_every_peer():
    assert {"TA-Lib", "qlib", "pandas", "statsmodels", "polars-ols"} <= SECTIONS_BY_PEER.keys()
    assert {row.peer for row in ROWS} == SECTIONS_BY_PEER.keys()


def test_qlib_has_no_r2_for_nearly_constant_windows():
    y = 1e-6 * make_prices(has_missing=False)["y"]
    assert evaluate_qlib_formula("Rsquare($close, 20)", y).isna().all()
    assert np.isfinite(gpureg.regress(y, 20, engine="array").r2).all()


def test_expanding_ols_shrinks_towards_zero():
    call = 'ls.expanding_ols("x", mode="coefficients").struct["x"]'
    y, x, _ = make_prices(has_missing=False).values()
    slopes = gpureg.slope(y, gpureg.Expanding(), x=x, fit_intercept=False, engine="array")
    xx_sums, ridge = (x * x).cumsum(), 1 / 10  # The inverse of polars-ols' default prior variance.
    expected = slopes * xx_sums / (xx_sums + ridge)
    assert_allclose(evaluate_call(call, "polars-ols", has_missing=False), expected, **TOLERANCES)
