import pytest
from playwright.sync_api import expect

from tests.console.browsing import Console

# Fits run in the background, and other tests may be using the machine.
expect.set_options(timeout=90_000)


@pytest.fixture
def console(page):
    """Every test also checks that nothing left the server's origin, and that the browser logged no error."""
    watched = Console(page)
    yield watched
    watched.check()
