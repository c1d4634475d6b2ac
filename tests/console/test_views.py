"""The view of each kind, against what the API says. The demos are only looked at."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from app.kinds import KINDS
from tests.support.calls import created, fitted, ok, post
from tests.support.servers import eventually


def test_a_terrain_map_pans_zooms_and_gives_the_height_under_the_pointer(console, page, demo_api):
    console.open_demo(demo_api, "terrain")
    assert console.tile_colours() > 50
    scale = page.locator(".leaflet-control-scale-line")
    far = scale.inner_text()
    console.button("Zoom in").click()
    expect(scale).not_to_have_text(far)

    grabbed = console.read_map(0.5, 0.5)
    page.mouse.down()
    page.mouse.move(*console.on_map(0.6, 0.3), steps=4)
    # Released at rest, the map does not glide on.
    page.wait_for_timeout(200)
    page.mouse.up()
    console.read_map(0.7, 0.7)
    here = console.read_map(0.5, 0.5)
    assert here.x < grabbed.x - 1
    assert here.y < grabbed.y - 1
    truth = ok(post(demo_api, "/v1/terrain/demo/query", {"x": here.x, "y": here.y}))
    assert float(re.match(r"Height (\S+) m", here.text)[1]) == pytest.approx(truth["z"][0], abs=0.02)

    with page.expect_response("**/tiles/slope/**.png"):
        console.button("Slope").click()
    expect(page.locator(".legend")).to_have_text("0.0°45.0°")


def test_an_occupancy_map_tells_free_from_unknown(console, demo_api):
    console.open_demo(demo_api, "occupancy")
    assert console.tile_colours() == 3
    assert console.read_map(0.02, 0.5).text.startswith("State unknown")
    aisle = console.read_map(0.5, 0.5)
    assert aisle.text.startswith("State free")
    assert ok(post(demo_api, "/v1/occupancy/demo/query", {"x": aisle.x, "y": aisle.y}))["state"] == ["free"]


def test_a_3d_map_is_cut_between_two_heights(console, page, api):
    # A table top, 1 m up, over a floor that is known to be free.
    x, y, z = (axis.ravel() for axis in np.mgrid[0.05:2:0.1, 0.05:2:0.1, 0.05:1.1:0.1])
    console.open(
        api, fitted(api, "occupancy", {"x": x, "y": y, "z": z, "occupied": 1 * (z > 0.9)}, resolution=0.1)
    )
    console.tile_colours()
    console.read_map(0.5, 0.5)
    for top, state in [("0.4", "free"), ("1.1", "occupied")]:
        console.field("Lowest height").fill("0.3")
        console.field("Highest height").fill(top)
        console.field("Highest height").press("Enter")
        expect(console.field("Under the pointer")).to_contain_text(f"State {state}")


def test_presence_follows_the_time_slider(console, page, demo_api):
    console.open_demo(demo_api, "presence")
    busy = console.tile_colours()
    console.read_map(0.5, 0.5)
    with page.expect_response("**/tiles/intensity/**.png?t=*") as tile:
        console.field("Time").fill("6")
    expect(page.locator(".player output")).to_have_text(re.compile("Mon.* 03:00"))
    assert tile.value.ok
    eventually(lambda: console.tile_colours() < busy / 2)

    console.button("Play").click()
    expect(console.field("Time")).not_to_have_value(re.compile("^[67]$"))


def test_lidar_traces_are_coloured_by_the_labels_that_classify_gives(console, page, demo_api):
    console.open_demo(demo_api, "lidar")
    frames = ok(demo_api.get("/v1/lidar/demo/observations?format=json"))
    labels = ok(post(demo_api, "/v1/lidar/demo/classify", frames))["label"]
    colours = {}
    for sensor, column in enumerate(zip(*labels, strict=True)):
        for label in set(column):
            dots = page.get_by_role("img", name=f"Sensor {sensor}").locator(f".dots.{label}")
            assert dots.get_attribute("d").count("M") == column.count(label)
            colours[label] = dots.get_attribute("stroke")
    assert {"background", "self", "other"} <= set(colours)
    assert len(set(colours.values())) == len(colours)

    header, *rows = demo_api.get("/v1/lidar/demo/observations").text.splitlines()
    with page.expect_file_chooser() as chooser:
        console.button("Check a recording").click()
    chooser.value.set_files(
        {"name": "cut.csv", "mimeType": "text/csv", "buffer": "\n".join([header, *rows[:50]]).encode()}
    )
    expect(page.get_by_role("heading", name="Clear in")).to_contain_text("of 50 frames")
    assert ok(demo_api.get("/v1/lidar/demo"))["observations"] == len(rows)


def test_an_entrance_is_drawn_counted_and_removed_and_its_name_stays_text(console, page, api):
    name = "<img src=x onerror=alert(1)>"
    path = created(api, "pedestrians", actions={"entering": name})
    # Two people walk east from x = -4 to 4, and one walks back.
    walks = [(1, 0, 1), (2, 0.5, 1), (3, -0.5, -1)]
    rows = [
        {"id": who, "t": i / 5, "x": way * (i / 5 - 4), "y": y} for who, y, way in walks for i in range(41)
    ]
    ok(post(api, f"{path}/observations", rows))
    console.open(api, path)
    expect(page.get_by_text("The last 3 stored tracks")).to_be_visible()

    console.button("Draw an entrance").click()
    clicked = []
    for place in [(0.5, 0.2), (0.5, 0.8), (0.7, 0.5)]:
        clicked.append(console.read_map(*place))
        page.mouse.click(*console.on_map(*place))
    console.field("Name").fill(name)
    console.button("Save").click()

    counts = console.field("Counts").get_by_role("row").last
    expect(counts.locator("th, td")).to_have_text([name, "2", "1", "0", "0", "Remove"])
    (entrance,) = ok(api.get(path))["settings"]["entrances"]
    for point, reading in zip(("a", "b", "inside"), clicked, strict=True):
        assert entrance[point] == pytest.approx([reading.x, reading.y], abs=0.02)
    expect(page.locator(".leaflet-tooltip")).to_have_text(name)
    expect(page.locator("main img")).to_have_count(0)

    for row in rows[:41]:
        ok(post(api, f"{path}/frames", {"t": 100 + row["t"], "people": [{"id": 9, "x": row["x"], "y": 0}]}))
    page.reload()
    expect(counts.locator("td").nth(2)).to_have_text("1")

    page.once("dialog", lambda question: question.accept())
    console.button("Remove").click()
    expect(console.field("Counts")).to_have_count(0)
    assert ok(api.get(path))["settings"]["entrances"] == []


def test_every_demo_fits_a_phone_and_reads_only_its_last_rows(console, page, demo_api):
    page.set_viewport_size({"width": 360, "height": 740})
    for kind in KINDS:
        console.open_demo(demo_api, kind)
        expect(page.locator("article .eyebrow")).to_contain_text(kind)
        expect(page.locator(".view :is(canvas, path.dots)").first).to_be_attached()
        expect(console.field("What the fit found")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, kind
        expect(page.get_by_role("alert")).to_have_count(0)
    reads = [url for url in console.requests if "/observations" in url]
    assert reads
    assert all("last=" in url for url in reads)

    page.get_by_role("link", name="← Models").click()
    expect(page.get_by_role("navigation").get_by_title("demo", exact=True)).to_have_count(len(KINDS))
