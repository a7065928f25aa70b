"""Read the project's Markdown pages."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"])
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_page(path):
    """Return the text at `path`, which is absolute or relative to the repository's root."""
    return (ROOT / path).read_text("utf-8")


def list_code_blocks(text, *languages):
    """Return the code of each block in `text` that is in one of `languages`."""
    return [code for language, code in CODE_BLOCK.findall(text) if language in languages]


def parametrize_pages(*languages):
    """Parametrize `page` with the pages that have a block in `languages`, or with all pages."""
    pages = [
        page for page in PAGES if not languages or list_code_blocks(read_page(page), *languages)
    ]
    ids = [page.relative_to(ROOT).as_posix() for page in pages]
    return pytest.mark.parametrize("page", pages, ids=ids)
