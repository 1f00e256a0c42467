from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.programs import program

# Only so that a test that hangs ends.
PATIENCE_MS = 90_000


@pytest.fixture
async def page():
    """A page in headless Chromium. An error in it, or a request to another origin, fails the test."""
    chromium = program("chromium", "install it, as with `apt-get install chromium`")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(viewport={"width": 1360, "height": 860})
        page.set_default_timeout(PATIENCE_MS)
        errors, origins = [], set()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
        yield page
        own = urlsplit(page.url).netloc
        await browser.close()
    assert errors == []
    assert origins <= {own}
