"""The report's HTML file, as the command writes it, in Chromium."""

import json

import pytest
from playwright.async_api import expect

from tests.console.page.conftest import page as page
from tests.console.report.night import written
from tests.history.samples import lines
from tests.support.programs import output
from tests.support.story import event

MARKUP = '</td></style><img src=x onerror="document.title=1"><script>document.title=1</script>' + "x" * 200


@pytest.mark.integration
async def test_the_file_stands_alone_at_any_width_and_shows_what_the_json_says(page, tmp_path):
    events, prices = written(tmp_path, hours=1)
    failures = [
        event("check.reported", workload="shop", version=f"v{n}", check="load", status="failed", message=MARKUP)
        for n in range(12)
    ]
    events.write_text(events.read_text() + lines(*failures))
    html = tmp_path / "report.html"
    found = json.loads(output("report", events, "--prices", prices, "--json", "--html", html))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    await page.goto(html.as_uri())

    for each in found["findings"]:
        await expect(page.get_by_text(each["finding"]).first).to_be_visible()
    await expect(page.locator(".findings h2").first).to_have_text("Agreement")
    await expect(page.locator("#unplaceable")).to_contain_text("deployment/shop/billing")
    await expect(page.locator("section:not(:has(.method))")).to_have_count(0)
    same = await page.locator("#agreement rect").first.bounding_box()
    whole = await page.locator("#agreement svg").first.bounding_box()
    share = found["agreement"]["same"] / found["agreement"]["compared"]
    assert same["width"] / whole["width"] == pytest.approx(share, abs=0.01)

    messages = page.locator("#checks td:visible", has_text=MARKUP)
    await expect(messages).to_have_count(7)
    await page.locator("#checks").get_by_label("Show 5 more").check()
    await expect(messages).to_have_count(12)
    await expect(page.locator("img, script")).to_have_count(0)
    assert requests == [html.as_uri()]

    for width in (1360, 800, 360):
        await page.set_viewport_size({"width": width, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width

    await page.locator("#checks").get_by_label("Show 5 more").uncheck()
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("color", "rgb(226, 232, 242)")
    await page.emulate_media(color_scheme="dark", media="print")
    await expect(page.locator("body")).to_have_css("color", "rgb(26, 34, 48)")
    await expect(messages).to_have_count(12)
