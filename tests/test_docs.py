"""The manual's code runs and prints what the manual shows, and its links resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OUTPUT_FENCE = re.compile(r"\s*```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_page(page):
    return page.read_text(encoding="utf-8")


def list_examples(page):
    """Return each Python block and its expected output, which is a text block directly after it.

    The code is padded with newlines, so that a traceback has the line numbers of the page.
    """
    text, examples = read_page(page), []
    for block in FENCE.finditer(text):
        if block[1] == "python":
            output = OUTPUT_FENCE.match(text, block.end())
            code = "\n" * text.count("\n", 0, block.start(2)) + block[2]
            examples.append((code, output[1] if output else None))
    return examples


def split_lines(text):
    return [line.rstrip() for line in text.splitlines()]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read_page(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore:.*non-interactive", "ignore:More than 20 figures")
@pytest.mark.parametrize("page", list(filter(list_examples, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run_and_print_expected_output(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, expected in list_examples(page):
        exec(compile(code, str(page), "exec"), namespace)
        actual = capsys.readouterr().out
        if expected is not None:
            assert split_lines(actual) == split_lines(expected)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_python_block_is_collected(page):
    assert read_page(page).count("```py") == len(list_examples(page)), "start it with ```python"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read_page(page)))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    assert not broken
