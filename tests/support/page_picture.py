"""`make picture`: run the demo, and save its page as docs/page.png."""

import asyncio
import re
import subprocess

from playwright.async_api import expect

from tests.support.browser import chromium, watched_page
from tests.support.programs import DEADRECKON, ROOT, program

# Later requests get no answer, so that the page stays as it is.
HOLD_ONCE_LIVE = """() => {
  const isLive = document.querySelector("#latest").textContent === "Live";
  if (isLive) window.fetch = () => new Promise(() => {});
  return isLive;
}"""


async def photograph(url):
    async with chromium() as browser, watched_page(browser, viewport={"width": 1440, "height": 940}) as page:
        await page.goto(url)
        # By then there is a past to chart, and a pool has bought nodes.
        await expect(page.locator("#fleets .legend")).to_contain_text("v4")
        await page.locator("#pending a", has_text="too-big").click()
        await expect(page.locator("#answer .headline")).to_be_visible()
        await page.wait_for_function(HOLD_ONCE_LIVE)
        return await page.screenshot()


def main():
    pngquant = program("pngquant", "install it, as with `apt-get install pngquant`")
    with subprocess.Popen([DEADRECKON, "demo", "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[1] for line in demo.stdout if (found := re.match(r"Web page: (\S+)", line)))
            picture = asyncio.run(photograph(url))
        finally:
            demo.terminate()
            demo.communicate()
    small = subprocess.run([pngquant, "--nofs", "64", "-"], input=picture, stdout=subprocess.PIPE, check=True)
    (ROOT / "docs" / "page.png").write_bytes(small.stdout)


if __name__ == "__main__":
    main()
