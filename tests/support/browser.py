"""Headless Chromium."""

import contextlib
from urllib.parse import urlsplit

from playwright.async_api import async_playwright, expect

from tests.support.programs import program

# Only so that a test that hangs ends.
PATIENCE_MS = 90_000


@contextlib.asynccontextmanager
async def chromium():
    path = program("chromium", "install it, as with `apt-get install chromium`")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@contextlib.asynccontextmanager
async def watched_page(browser, **settings):
    """An error in the page, or a request to another origin, fails the test."""
    async with await browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **settings}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = await context.new_page()
        errors, origins = [], set()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
        yield page
        own = urlsplit(page.url).netloc
    assert errors == []
    assert origins <= {own}
