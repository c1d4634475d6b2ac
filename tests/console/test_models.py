"""Uploads, refusals, versions and keys in the console."""

import math
import re

import pytest
from playwright.sync_api import expect

from tests.support.calls import await_demos, fit, fitted, new_path, ok, post
from tests.support.servers import Server

# 2024-03-04 00:00 UTC.
START = 1709510400
MARKUP = "<img src=x onerror=alert(1)>"


def days(level):
    """Ten days of hourly readings that swing by 5 about a level."""
    hours = range(240)
    values = [level + 5 * math.sin(2 * math.pi * hour / 24) + 0.3 * math.sin(hour**2) for hour in hours]
    return {"t": [START + 3600 * hour for hour in hours], "a": values}


def csv(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


def forecast_shown(page):
    """The mean and its interval, as the chart gives them under the pointer."""
    chart = page.get_by_role("img", name="Forecast")
    expect(chart.locator(".mean")).to_be_visible()
    chart.hover(position={"x": 700, "y": 100})
    return [
        float(part)
        for part in re.search(r"(\S+) \((\S+) to (\S+)\)", page.locator(".tip").inner_text()).groups()
    ]


def test_a_dropped_csv_becomes_a_forecast_and_can_be_taken_back(console, page, api):
    path = new_path("hypertime")
    name = path.split("/")[-1]
    console.open(api)
    console.drop(f"{name}.csv", csv("time,value", *days(20).values()))
    expect(console.field("Model")).to_have_value(name)
    console.button("Upload and fit").click()

    expect(page.get_by_text("Stored 240 rows")).to_contain_text("“value” as a")
    expect(console.field("Periods")).to_contain_text("1 day")
    mean, low, high = forecast_shown(page)
    assert 14 < low < mean < high < 26
    assert high - low < 3

    console.button("Take back").click()
    expect(page.get_by_text("were taken back")).to_be_visible()
    assert ok(api.get(path))["observations"] == 0


def lose_the_reply(route):
    route.fulfill(response=route.fetch(), status=504, body="")


def test_a_file_dropped_again_is_stored_again_only_if_its_reply_had_arrived(console, page, api):
    console.refusals = {504}
    path = new_path("hypertime")

    def upload():
        console.drop(f"{path.split('/')[-1]}.csv", csv("t,a", *days(20).values()))
        console.button("Upload and fit").click()

    console.open(api)
    page.route("**/observations?*", lose_the_reply, times=1)
    upload()
    expect(page.get_by_role("alert")).to_contain_text("It is safe to try again.")
    assert ok(api.get(path))["observations"] == 240
    for total in 240, 480:
        page.reload()
        upload()
        expect(page.get_by_text("Stored 240 rows")).to_be_visible()
        assert ok(api.get(path))["observations"] == total


def test_a_stored_file_sent_again_with_other_options_is_not_added_unawares(console, page, api):
    console.refusals = {409, 504}
    path = new_path("hypertime")
    console.open(api)
    page.route("**/observations?*", lose_the_reply, times=1)
    console.drop(f"{path.split('/')[-1]}.csv", "t,a,b\n1,2,3\n")
    console.button("Upload and fit").click()
    expect(page.get_by_role("alert")).to_contain_text("It is safe to try again.")
    page.get_by_text("How to read the file").click()
    console.field("Value column").fill("b")
    console.button("Upload and fit").click()
    expect(page.get_by_role("alert")).to_contain_text("The model has this file already")
    console.button("Upload and fit").click()
    expect(page.get_by_text("Stored 1 row")).to_be_visible()
    assert ok(api.get(f"{path}/observations?format=json"))["a"] == [2, 3]


def test_refusals_are_explained_and_ask_for_what_is_missing(console, page, api):
    console.refusals = {422}
    path = new_path("hypertime")
    console.open(api)
    console.drop(f"{MARKUP}.csv", f"Time;{MARKUP}\n03/04/2024 10:00;7.125\n04/04/2024 10:00;9.250\n")
    console.field("Model").fill(path.split("/")[-1])
    answers = {
        "Value column": lambda field: field.fill(MARKUP),
        "Date order": lambda field: field.select_option("Day first"),
        "Time zone": lambda field: field.fill("Europe/Berlin"),
        "Decimal mark": lambda field: field.select_option("Point"),
    }
    for label, answer in answers.items():
        console.button("Upload and fit").click()
        expect(console.field(label)).to_be_focused()
        expect(page.get_by_role("alert")).to_contain_text(
            MARKUP if label == "Value column" else "Nothing was stored"
        )
        assert api.get(path).status_code == 404
        answer(console.field(label))
    console.button("Upload and fit").click()

    expect(page.get_by_text("Stored 2 rows")).to_contain_text(f"from {MARKUP}.csv")
    assert ok(api.get(f"{path}/observations?format=json")) == {
        "t": [1712131200, 1712217600],
        "a": [7.125, 9.25],
    }
    expect(page.locator("main img")).to_have_count(0)


def test_a_file_suggests_its_kind_and_a_taken_name_is_pointed_out(console, page, demo_api):
    console.open(demo_api)
    files = {
        "x,y,z": "terrain",
        "t,x,y": "presence",
        "id,t,x,y": "pedestrians",
        "x,y,z,occupied": "occupancy",
        "t,q1,lidar_0": "lidar",
        "ds,y": "hypertime",
    }
    for header, kind in files.items():
        console.drop("demo.csv", header)
        expect(console.field("Kind")).to_have_value(kind)
    expect(page.get_by_role("dialog")).to_contain_text("Adds to the")
    console.drop("Tür 2 (März).csv.gz", "")
    expect(console.field("Model")).to_have_value("Tur-2-Marz")
    expect(page.get_by_role("dialog")).to_contain_text("A new model")


def test_a_version_is_rolled_back_and_the_newest_followed_again(console, page, api):
    path = fitted(api, "hypertime", days(20))
    ok(post(api, f"{path}/observations", days(120), replace="all"))
    fit(api, path)
    console.open(api, path)
    assert forecast_shown(page)[0] > 100

    with page.expect_response("**/predict"):
        console.button("Roll back to v1").click()
    expect(page.get_by_text("v1 is pinned")).to_be_visible()
    assert ok(api.get(path))["version"] == 1
    expect(page.get_by_role("img", name="Forecast").locator("text").first).to_have_text(re.compile(r"^\d\d$"))
    assert forecast_shown(page)[0] < 30

    console.button("Follow the newest").click()
    expect(console.button("Roll back to v1")).to_be_visible()
    assert ok(api.get(path))["version"] == 2


def test_a_running_fit_shows_its_progress(console, page, demo_api):
    # A real fit may be over between two looks, so the reply is held at one moment of it.
    model = ok(demo_api.get("/v1/terrain/demo")) | {"version": None, "report": None}
    model["job"] |= {"status": "running", "progress": 0.4}
    page.route("**/v1/terrain/demo", lambda route: route.fulfill(json=model))
    console.open(demo_api, "/v1/terrain/demo")
    expect(page.get_by_text("Fitting… 40%").get_by_role("progressbar")).to_have_attribute("value", "0.4")


def test_the_page_says_when_the_server_is_away_and_recovers(console, page, demo_api):
    console.refusals = {502}
    console.open_demo(demo_api, "terrain")
    console.tile_colours()
    page.route("**/v1/**", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    expect(page.get_by_role("main").get_by_role("alert")).to_have_text("The reply was 502.")
    page.unroute_all()
    expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)
    assert console.tile_colours() > 50


def test_a_failed_fit_says_why_and_a_model_can_be_deleted(console, page, api):
    path = new_path("pedestrians")
    ok(api.put(path, json={"auto_fit": False}))
    ok(post(api, f"{path}/observations", {"id": 1, "t": 0, "x": 0, "y": 0}))
    console.open(api, path)
    console.button("Fit now").click()
    expect(page.get_by_text("The fit failed.")).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text(ok(api.get(path))["job"]["error"])

    # A look at the model may be under way as it goes.
    console.refusals = {404}
    page.once("dialog", lambda question: question.accept())
    console.button("Delete").click()
    expect(page.get_by_text("Drop a file anywhere")).to_be_visible()
    assert api.get(path).status_code == 404


@pytest.fixture
def locked(tmp_path, demo_api):
    """A server with keys and no fit worker, holding a copy of the terrain demo."""
    keys = {"api_key": "admin-secret", "read_key": "read-secret"}
    with Server(f"sqlite:///{tmp_path}/store.db", fit_workers=0, **keys) as server:
        await_demos(demo_api, "terrain")
        ok(
            server.api.put(
                "/v1/terrain/yard/artifact", content=demo_api.get("/v1/terrain/demo/artifact").content
            )
        )
        yield server


def test_a_key_is_asked_for_and_never_put_in_an_address(locked, console, page):
    console.refusals = {401, 403}

    def give(key):
        console.field("Key").fill(key)
        console.button("Continue").click()

    console.open(locked.api, "/v1/terrain/yard")
    give("wrong ключ")
    expect(page.get_by_text("did not accept that key")).to_be_visible()
    give("read-secret")
    assert console.tile_colours() > 50
    with page.expect_download() as download:
        console.button("Plot").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")

    console.drop("door.csv", "t,a\n1,1\n2,0")
    console.button("Upload and fit").click()
    expect(page.get_by_text("needs a stronger key")).to_be_visible()
    give("admin-secret")
    expect(page.get_by_text("Waiting to be fitted")).to_be_visible()
    expect(page.get_by_text("No fit worker is running")).to_be_visible()
    expect(page.get_by_role("navigation").get_by_role("link", name="door")).to_contain_text("2 rowsfitting")

    page.reload()
    expect(page.get_by_text("Waiting to be fitted")).to_be_visible()
    assert not any("secret" in url for url in [*console.requests, page.url])
    console.button("Forget key").click()
    expect(page.get_by_text("This server needs a key")).to_be_visible()
