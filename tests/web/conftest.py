import pytest
from support.browsers import ISOLATED, SITE, SOFTWARE_GPU, Tab, chromium, file_server
from support.scripted_models import scripted_model


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile"), SOFTWARE_GPU) as context:
        yield context


def site_tab(browser, headers):
    """Each has an origin of its own, and so starts with nothing stored."""
    with file_server(SITE, headers) as site:
        tab = Tab(browser, site.url)
        tab.site = site.url
        yield tab
        tab.page.close()


@pytest.fixture
def tab(browser):
    yield from site_tab(browser, ISOLATED)


@pytest.fixture
def plain_tab(browser):
    yield from site_tab(browser, {})


@pytest.fixture
def scripted(tmp_path):
    call = ["<tool_call>", '{"name": "look", "arguments": {"at": "sky"}}', "</tool_call>"]
    scripts = {"?": ["<think>", "Hm.", "</think>", "It is ", "**blue** 🦙"], "!": call}
    return scripted_model(tmp_path / "scripted", scripts, context=200_000)
