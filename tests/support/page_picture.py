"""`make picture`: run the demo, and save its page as docs/page.png."""

import asyncio
import re
import subprocess

from playwright.async_api import expect

from deadreckon.schemas.base import parse_time
from tests.support.browser import chromium, watched_page
from tests.support.programs import DEADRECKON, ROOT, program

# From then on no frame comes, and questions are about the time shown, so all parts of the picture agree.
HOLD_ONCE_TELLING = """() => {
  const text = (selector) => document.querySelector(selector).textContent;
  const isLive = text("#latest") === "Live" && text("#savings-time") === "As of the map's time";
  const isTelling = isLive && text("#savings").includes("CPU cores") && document.querySelector(".seats a");
  if (!isTelling) return false;
  const [fetch, now] = [window.fetch, Date.now()];
  window.fetch = (url, how) =>
    url.includes("page/why") ? fetch(`${url}&time=${window.shownTime}`, how) : new Promise(() => {});
  Date.now = () => now;
  return true;
}"""


async def photograph(url):
    async with chromium() as browser, watched_page(browser, viewport={"width": 1440, "height": 1140}) as page:
        await page.goto(url)
        # By then there is a past to chart, and a pool has bought nodes.
        await expect(page.locator("#fleets .legend")).to_contain_text("v4")
        await page.wait_for_function(HOLD_ONCE_TELLING)
        shown = parse_time(await page.locator("#clock").input_value())
        await page.evaluate("time => { window.shownTime = time }", shown)
        await page.locator("#pending a", has_text="too-big").click()
        await expect(page.locator("#answer .headline")).to_be_visible()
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
