import pytest
import pytest_asyncio

from tests.support.browser import chromium, watched_page


@pytest.fixture
async def page():
    """In a browser of its own."""
    async with chromium() as browser, watched_page(browser) as page:
        yield page


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def tab(shared_browser):
    """As `page`, but cheaper, for a file with the mark `asyncio(loop_scope="module")`."""
    async with watched_page(shared_browser) as page:
        yield page
