import inspect
import pydoc
import re
import tomllib

import pytest

import receval
from receval.config.ranking import RankingSettings
from receval.off_policy.plan import plan_off_policy_run
from receval.ranking.validation import make_plan
from scripts.generate_docs import DOCS_DIRECTORY, render_page
from scripts.reference import API_GROUPS, SETTINGS_GROUPS
from tests.support.manual import MANUAL_PAGES, README, find_code_blocks
from tests.support.processes import ROOT

PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL_PAGES]
TOML_EXAMPLES = [pytest.param(text, id=page.name) for page in PAGES for text in find_code_blocks(page, "toml")]


def plan_run(settings):
    plan = plan_off_policy_run if "log" in settings else make_plan
    return plan(settings | {"date": "2026-01-01"})


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("text", TOML_EXAMPLES)
def test_toml_example_is_valid(text, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "unused")
    assert plan_run(tomllib.loads(text)).settings.sources


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_shipped_config_is_valid(path):
    assert plan_run(receval.read_config(path)).settings.sources


@pytest.mark.parametrize("name", ["api.md", "settings.md", "metrics.md"])
def test_generated_page_is_current(name):
    assert (DOCS_DIRECTORY / name).read_text() == render_page(name), "run make docs"


def test_reference_describes_every_public_name_and_setting():
    assert sorted(name for names in API_GROUPS.values() for name in names) == sorted(receval.__all__)
    assert [name for name in receval.__all__ if not getattr(receval, name).__doc__] == []
    fields = [field for settings_type in SETTINGS_GROUPS.values() for field in settings_type.model_fields.items()]
    assert [name for name, field in fields if not field.description] == []


def test_evaluate_types_and_describes_every_setting():
    parameters = inspect.signature(receval.evaluate).parameters.values()
    assert {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD} == set(
        RankingSettings.model_fields
    )
    assert [name for name in RankingSettings.model_fields if f"{name}: " not in receval.evaluate.__doc__] == []
    assert "evaluate(" in pydoc.render_doc(receval, renderer=pydoc.plaintext)
    with pytest.raises(receval.ConfigError, match="Did you mean gates"):
        receval.evaluate("p", "t", gate="score>0")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in get_anchors(target), f"{path}#{anchor}"


def test_source_cites_only_existing_pages():
    cited_pages = {
        page for path in (ROOT / "src").rglob("*.py") for page in re.findall(r"docs/\S+\.md", path.read_text())
    }
    assert cited_pages
    assert [page for page in cited_pages if not (ROOT / page).exists()] == []


def test_site_navigation_and_index_list_every_page():
    for listing in (ROOT / "zensical.toml", DOCS_DIRECTORY / "index.md"):
        listed_pages = {"index.md", *re.findall(r"[\w-]+\.md", listing.read_text())}
        assert listed_pages == {page.name for page in MANUAL_PAGES}


def test_changelog_starts_with_the_current_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == receval.__version__
