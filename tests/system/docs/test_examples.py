import doctest
import inspect
import shutil
import sys

import pytest

import receval
from scripts.generate_docs import DOCS_DIRECTORY, render_page
from tests.support.manual import MANUAL_PAGES, find_code_blocks, run_python_examples
from tests.support.processes import ROOT, run_checked


def has_runnable_example(module):
    return any(">>>" in line and "+SKIP" not in line for line in inspect.getsource(module).splitlines())


PAGES_WITH_EXAMPLES = [page for page in MANUAL_PAGES if find_code_blocks(page, "python")]
PUBLIC_MODULES = {inspect.getmodule(getattr(receval, name)) for name in receval.__all__}
MODULES_WITH_EXAMPLES = sorted((module for module in PUBLIC_MODULES if has_runnable_example(module)), key=str)


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_manual_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_examples(page)


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES, ids=lambda module: module.__name__)
def test_docstring_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed_count, attempted_count = doctest.testmod(module)
    assert attempted_count and not failed_count


def test_conventions_page_is_current():
    assert (DOCS_DIRECTORY / "conventions.md").read_text() == render_page("conventions.md"), "run make docs"


def test_site_builds_with_a_search_index(tmp_path):
    shutil.copytree(DOCS_DIRECTORY, tmp_path / "docs")
    shutil.copy(ROOT / "zensical.toml", tmp_path)

    run_checked(sys.executable, "-m", "zensical", "build", "--strict", cwd=tmp_path)

    search_index = (tmp_path / "site" / "search.json").read_text().lower()
    terms = ["confidence interval", "ground truth", "off-policy", "inverse propensity scoring", "leave-one-out"]
    assert [term for term in terms if term not in search_index] == []
