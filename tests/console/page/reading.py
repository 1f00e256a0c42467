"""What a person reads off the page."""

from playwright.async_api import expect

# Keeps the texts of the map's last drawing, since a canvas has none to read.
KEEP_MAP_TEXTS = """
const { fillText, scale } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.scale = function (...given) {
  this.canvas.texts = [];
  scale.apply(this, given);
};
CanvasRenderingContext2D.prototype.fillText = function (...given) {
  const [text, , , space] = given;
  this.canvas.texts.push({ text, space, isName: this.font.includes("12px"), width: this.measureText(text).width });
  fillText.apply(this, given);
};
"""


def figure(page, name):
    return page.locator("#counts > div", has=page.get_by_text(name, exact=True)).locator("dd").first


async def map_texts(page):
    return await page.locator("#map").evaluate("canvas => canvas.texts")


async def expect_pending(page, badges):
    """`badges` are by the pod's name, in any order. The figure must be the length of the list."""
    await expect(page.locator("#pending li:has(a)")).to_have_count(len(badges))
    for name, badge in badges.items():
        item = page.locator("#pending li", has=page.get_by_role("link", name=f"default/{name}", exact=True))
        await expect(item.locator(".badge")).to_have_text(badge)
    await expect(figure(page, "Pending")).to_have_text(str(len(badges)))


async def go_to(page, time):
    await page.locator("#clock").fill(time)
    await page.keyboard.press("Enter")


async def type_time_and_wait(page, time, shown=None):
    await go_to(page, time)
    await expect(page.locator("main")).not_to_contain_class("stale")
    await expect(page.locator("#clock")).to_have_value(shown or time)
