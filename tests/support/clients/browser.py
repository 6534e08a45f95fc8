"""The browser client in a real Chromium, driven as a person would drive it.

async with chromium() as browser:
    tab = await browser.open(link, PHONE, theme="dark")
    await tab.knock("ada")
    await tab.inside()
    await tab.prompt("Which tests fail?")
    await tab.picture("phone.png")
"""

import os
import re
import shutil
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from playwright.async_api import async_playwright, expect

from support import ROOT

PATIENCE_MS = 30_000
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
LAN_NAME = "relay.test"
"""Leads to loopback, but is no secure context: a page there is as on a local network."""

_AXE = ROOT / "clients/web/node_modules/axe-core/axe.min.js"
_ONLY_LOOPBACK = f"--host-resolver-rules=MAP {LAN_NAME} 127.0.0.1,MAP * ~NOTFOUND,EXCLUDE 127.0.0.1"
_REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`policy: ${event.violatedDirective} ${event.blockedURI}`))"""

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    """The one on PATH, or in CHROMIUM."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install chromium, or name it in CHROMIUM."
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(
            executable_path=program, args=[_ONLY_LOOPBACK, "--no-proxy-server", "--disable-gpu"]
        )
        try:
            yield Browser(launched)
        finally:
            await launched.close()


class Browser:
    def __init__(self, launched):
        self.launched = launched
        self.faults = []
        """Script errors, breaches of the content security policy, and foreign requests."""

    async def open(self, link, device=DESKTOP, theme="light", **options):
        """As a new person, with storage of their own. The options are a Playwright context's."""
        context = await self.launched.new_context(**device | options, color_scheme=theme)
        context.set_default_timeout(PATIENCE_MS)
        await context.add_init_script(_REPORT_VIOLATIONS)
        page, origin = await context.new_page(), urlsplit(link).netloc

        def requested(request):
            if urlsplit(request.url).netloc != origin:
                self.faults.append(f"request: {request.url}")

        def logged(message):
            # Chromium also logs each try at a relay that is down.
            if message.type == "error" and not message.text.startswith("WebSocket connection"):
                self.faults.append(message.text)

        page.on("request", requested)
        page.on("websocket", requested)
        page.on("console", logged)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        await page.goto(link)
        return Tab(page)


class Tab:
    def __init__(self, page):
        self.page = page
        self.conversation = page.get_by_role("region", name="Conversation")
        self.card = page.get_by_role("region", name="Card", exact=True)
        self.message = page.get_by_role("textbox", name="Message")
        self.people = page.get_by_role("complementary", name="People")
        self.threads = page.get_by_role("navigation", name="Threads")
        self.to = page.get_by_label("To", exact=True)
        self.proposal = page.get_by_role("region", name="Proposal")
        self.verdict = page.get_by_role("region", name="Verdict")
        self.status = page.get_by_role("contentinfo")
        self.alert = page.get_by_role("alert")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def knock(self, name):
        await self.page.get_by_label("Your name").fill(name)
        await self.button("Knock").click()

    async def inside(self):
        await expect(self.status).to_contain_text("Connected")

    async def sees(self, text):
        await expect(self.conversation).to_contain_text(text)

    async def prompt(self, text):
        """In the main thread."""
        await self.say(text, to="agent")

    async def start_thread(self, text):
        await self.say(text, to="new")
        await expect(self.to).to_have_value(re.compile("^thread:"))

    def thread(self, title):
        """Its row in the list, which a narrow page may have folded away."""
        return self.page.locator("#threads li button", has_text=title)

    async def turn_to(self, title):
        if not await self.threads.is_visible():
            await self.page.get_by_role("button", name=re.compile("^Threads")).click()
        await self.thread(title).click()

    async def say(self, text, to="everyone"):
        """`to` may be a member's id."""
        await self.to.select_option(to)
        await self.message.fill(text)
        await self.button("Send").click()

    async def read_card(self):
        """To its end, which is when it offers a yes."""
        await expect(self.card).to_be_visible()
        body, read_on = self.card.locator(".card-body"), self.button("Read on")
        unread = "(x) => x.scrollHeight - x.scrollTop - x.clientHeight >= 12"
        while await body.evaluate(unread) and await read_on.count():
            await read_on.click()

    async def answer(self, label):
        await self.read_card()
        await self.button(label).click()

    async def barriers(self):
        """What axe-core finds that would stop someone with a keyboard or a screen reader."""
        await self.page.evaluate(f"() => {{ if (!window.axe) {{ {_AXE.read_text()} }} }}")
        found = await self.page.evaluate("() => axe.run({ preload: false })")
        return [
            f"{each['id']}: {node['html'][:200]} {node.get('failureSummary')}"
            for each in found["violations"]
            for node in each["nodes"]
        ]

    async def has_no_barriers_in_either_theme(self):
        for theme in ("dark", "light"):
            await self.page.emulate_media(color_scheme=theme)
            await expect(self.page.locator("html")).to_have_attribute("data-theme", theme)
            found = await self.barriers()
            assert found == [], found

    async def tab_to(self, target):
        await expect(target).to_be_visible()
        for _ in range(40):
            await self.page.keyboard.press("Tab")
            if await target.evaluate("(x) => x === document.activeElement"):
                return
        raise AssertionError(f"the keyboard cannot reach {target}")

    async def picture(self, path):
        await self.page.screenshot(path=path, animations="disabled")
