"""The page and its files, as the server sends them."""

import re

import pytest

from app.kinds import KINDS
from app.routers.console import FOLDER
from tests.support.calls import refusal


def test_the_page_may_load_nothing_inline_or_from_elsewhere(api):
    policy = dict(
        rule.strip().split(" ", 1) for rule in api.get("/").headers["content-security-policy"].split(";")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == policy["form-action"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}


def test_an_unchanged_file_is_not_sent_again(api):
    tag = api.get("/console/files/leaflet.js").headers["etag"]
    assert api.get("/console/files/leaflet.js", headers={"If-None-Match": tag}).status_code == 304
    assert api.get("/console/files/main.js", headers={"If-None-Match": tag}).status_code == 200


@pytest.mark.parametrize("name", ["..%2Fsettings.py", "views", "views%2F..%2Fmain.js", "%00"])
def test_only_the_consoles_own_files_are_served(api, name):
    assert "no file" in refusal(api.get(f"/console/files/{name}"), 404)


def test_no_script_turns_text_into_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|bindTooltip|bindPopup")
    scripts = {path.name: path.read_text() for path in FOLDER.rglob("*.js")}
    assert "dom.js" in scripts
    assert [name for name, text in scripts.items() if sinks.search(text)] == []


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_view(api, kind):
    assert api.get(f"/console/files/views/{kind}.js").is_success
    assert f"\n  {kind}: {{" in api.get("/console/files/kinds.js").text
