"""Read price files into arrays.

`prices.read_prices` is the entry point. For each source, `table` opens it in DuckDB, `columns`
selects its columns and `reader` parses them. An ambiguous file is an error that names an option.
"""
