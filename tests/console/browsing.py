"""The console in a real browser, used as a person would."""

import re
from typing import NamedTuple

from playwright.sync_api import expect

from tests.support.calls import await_demos

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name, {lastModified: 0}));
    document.querySelector("h1").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
# How many different colours the tiles have; a tile that was never painted has one.
COLOURS = """canvases => new Set(canvases.flatMap(
    canvas => [...new Uint32Array(canvas.getContext("2d").getImageData(0, 0, 256, 256).data.buffer)]
)).size"""


class Reading(NamedTuple):
    x: float
    y: float
    text: str


class Console:
    """Attributes:
    refusals: The statuses that the test provokes. Chromium logs each as an error.
    """

    def __init__(self, page):
        self.page, self.origin, self.refusals = page, None, set()
        self.requests, self.errors = [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def check(self):
        assert self.requests
        assert [url for url in self.requests if not url.startswith(self.origin)] == []
        provoked = tuple(
            f"Failed to load resource: the server responded with a status of {s} " for s in self.refusals
        )
        assert [error for error in self.errors if not error.startswith(provoked)] == []

    def open(self, api, path="/v1/"):
        """The page of the model that has this path in the API, or else the first page."""
        self.origin = str(api.base_url.join("/"))
        self.page.goto(f"{self.origin}#{path.removeprefix('/v1')}")

    def open_demo(self, api, kind):
        await_demos(api, kind)
        self.open(api, f"/v1/{kind}/demo")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def drop(self, name, text):
        self.page.evaluate(DROP, [name, text])
        expect(self.button("Upload and fit")).to_be_enabled()

    def on_map(self, across, down):
        """The pixel at these shares of the map's width and height."""
        box = self.field("Map").bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def read_map(self, across, down):
        """What is shown with the pointer at a place that differs from the last."""
        readout = self.field("Under the pointer")
        before = readout.text_content()
        self.page.mouse.move(*self.on_map(across, down))
        expect(readout).not_to_have_text(before)
        return self.reading()

    def reading(self):
        text = self.field("Under the pointer").text_content()
        return Reading(*map(float, re.search(r"x (\S+) +y (\S+) m$", text).groups()), text)

    def tile_colours(self):
        tiles = self.page.locator("canvas.leaflet-tile")
        expect(tiles.first).to_be_visible()
        expect(self.page.locator("canvas.leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
        return tiles.evaluate_all(COLOURS)
