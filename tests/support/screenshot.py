"""Takes the README's screenshot, from the demo: python -m tests.support.screenshot"""

import asyncio
import sys
from pathlib import Path

from tests.support.pages import CHROMIUM, NO_CHROMIUM, browser, running_demo

SCREENSHOT = Path(__file__).parents[2] / "docs" / "screenshot.png"


async def take(chromium, demo, path):
    page = await chromium.new_page(viewport={"width": 1180, "height": 600}, device_scale_factor=1.5, locale="en")
    await page.goto(demo.url)
    await page.get_by_role("link", name="Add a mean operator").click()
    await page.get_by_role("heading", name="Changed since a vote").wait_for()
    await page.screenshot(path=path, full_page=True)


async def main():
    async with running_demo() as demo, browser() as chromium:
        await take(chromium, demo, SCREENSHOT)


if __name__ == "__main__":
    asyncio.run(main()) if CHROMIUM else sys.exit(f"The screenshot {NO_CHROMIUM}.")
