"""Chromium, driven through the demo and over other people's text."""

from playwright.async_api import expect

from tests.support.pages import BASE, VIEWER_TOKEN, browser, needs_chromium, running_demo
from tests.support.world import ON_CPU

pytestmark = needs_chromium
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>[l](javascript:alert(3))"
BRANCH = "<img/src=x>\"'`</code>&amp;"
TEST = f"""\
import pytest

@pytest.mark.parametrize("text", [{MARKUP!r}])
def test_text(text):
    print("</pre>", text)
    raise ValueError(text)
"""


async def watched_page(chromium, **options):
    """A page, and the list of all that should never happen on it."""
    page, trouble = await chromium.new_page(locale="en", **options), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or trouble.append(request.url))
    return page, trouble


async def test_the_demo_from_a_comment_to_the_merge_on_the_queue_page():
    async with running_demo() as demo, browser() as chromium:
        assert "Merged." in demo.output
        (queue, trouble), (forge, more_trouble) = await watched_page(chromium), await watched_page(chromium)
        title = "Explain how to add an operator"
        await queue.goto(f"{demo.url}inbox")
        await queue.keyboard.type("wei\n")
        await expect(queue.locator("#last")).to_contain_text(title)
        await queue.get_by_role("link", name="Queue", exact=True).click()
        merged = queue.locator("[data-list=merged]")
        await expect(merged).not_to_contain_text(title)

        await forge.goto(demo.forge_url.partition("?")[0])
        await expect(forge.locator("form")).to_have_count(0)
        assert (await forge.request.post(forge.url, form={"by": "mei", "path": "a.py", "key": ""})).status == 403
        await forge.goto(demo.forge_url)
        await forge.get_by_role("link", name=title).click()
        await forge.locator("#comment select").select_option("wei")
        await forge.get_by_role("textbox", name="Comment").fill("/approve")
        await forge.get_by_role("button", name="Comment", exact=True).click()
        await expect(merged).to_contain_text(title)

        await forge.goto(demo.forge_url)
        await forge.get_by_role("link", name="Fix a typo").click()
        await forge.get_by_role("textbox", name="Its whole content").fill("# Pushed\n")
        await forge.get_by_role("button", name="Push").click()
        await expect(forge.locator("#files")).to_contain_text("# Pushed")

        await queue.get_by_role("link", name="Pool").click()
        await queue.get_by_role("link", name="tests/test_soak.py").click()
        steps = (await queue.locator("#log").text_content()).count("step ")
        await expect(queue.locator("#log")).to_contain_text(f"step {steps + 1}/300")
        await queue.get_by_role("link", name="中文").click()
        await queue.get_by_role("link", name="命令").click()
        await expect(queue.get_by_role("heading", level=1)).to_have_text("命令")
        assert trouble + more_trouble == []
    assert demo.process.returncode == 0


async def test_titles_logs_and_branch_names_stay_text(world):
    await world.begin(tests=ON_CPU)
    await world.repo.create_branch(BRANCH)
    pr = await world.open_pr({"tests/test_text.py": TEST, "docs/<i>.md": "x"}, title=MARKUP, target=BRANCH)
    await pr.comment("compile\n/hold a < b &amp; c", by="mei")
    merged = await world.open_pr({"docs/a.md": "x"}, title=MARKUP, target=BRANCH)
    await merged.review()
    async with browser() as chromium:
        page, trouble = await watched_page(chromium, viewport={"width": 360, "height": 700})

        async def check(*texts):
            shown = await page.locator("main").text_content()
            assert [text for text in texts if text not in shown] == [], page.url
            assert await page.locator("main :is(img, script, i, [href^=javascript])").count() == 0
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, "it fits a phone"

        await pr.reaches("ci-pipeline-failed")
        await page.goto(f"{world.url}{BASE}/pulls/1")
        await page.get_by_role("link", name="Sign in to see").click()
        await page.get_by_label("Token").fill(VIEWER_TOKEN)
        await page.keyboard.press("Enter")
        await page.get_by_role("heading", name="Verdict").wait_for()
        await check(MARKUP, BRANCH, "docs/<i>.md", "Hold by mei (a < b &amp; c)")
        await page.get_by_role("link", name="The run of").click()
        await check(f"test_text[{MARKUP}]", f"ValueError: {MARKUP}")
        await page.get_by_role("link", name="log", exact=True).first.click()
        await page.get_by_role("searchbox").fill("</pre>")
        await page.keyboard.press("Enter")
        await page.locator("mark.here").wait_for()
        await check(f"</pre> {MARKUP}")
        for path in ("/queue", "/inbox/wei", f"{BASE}/pulls", f"{BASE}/pulls/2"):
            await page.goto(world.url + path)
            await check(MARKUP, BRANCH)
        for path in ("/", "/pool", "/commands"):
            response = await page.goto(world.url + path)
            await check()
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert trouble == []
