"""Read the pages of the manual, and run their examples."""

import re

from tests.support.processes import ROOT

README = ROOT / "README.md"
MANUAL_PAGES = sorted((ROOT / "docs").glob("*.md"))


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_python_examples(page):
    """Run the page's Python blocks in order, as one program."""
    blocks = find_code_blocks(page, "python")
    assert blocks
    namespace = {"__name__": "example"}
    for code in blocks:
        exec(code, namespace)
