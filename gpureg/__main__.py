"""The entry point of `python -m gpureg`."""

from gpureg.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
