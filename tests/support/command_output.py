"""Parse the tables that the `gpureg` command prints."""

import re


def parse_ranking(output):
    """Return the ticker and the percentage of each row that `gpureg slope` printed."""
    rows = [line.split() for line in output.splitlines() if line.endswith("%")]
    return [(row[1], row[-1]) for row in rows]


def parse_ticker_order(output):
    """Return the tickers of a ranking, from first to last."""
    return re.findall(r"^ +\d+  (\S+)", output, re.MULTILINE)
