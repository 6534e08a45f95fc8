"""How quickly a long room opens in Chromium, and how smoothly it scrolls.

.venv/bin/python -m bench.web_history [--events 10000] [--runs 5] [--slowdown 1]
"""

import argparse
import asyncio
import statistics
import sys
from pathlib import Path

from bench.big_room import LAST_WORDS, big_room

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.clients.browser import DESKTOP, PHONE, Browser, chromium

# From the start of the navigation to the frame after the last words are drawn.
_TIME_TO_OPEN = f"""window.opened = new Promise((done) => {{
    const look = () => document.querySelector(".entries")?.textContent.includes({LAST_WORDS!r})
        ? requestAnimationFrame(() => done(performance.now()))
        : requestAnimationFrame(look);
    look();
}})"""
# Upward from the end, where nothing has been drawn before. A blank frame shows an empty chunk.
_SCROLL = """async (frame, [frames, pixels]) => {
    const gaps = [];
    let last = await new Promise(requestAnimationFrame), blank = 0;
    while (frames--) {
        frame.scrollTop -= pixels;
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last);
        last = now;
        const box = frame.getBoundingClientRect();
        const top = document.elementFromPoint(box.x + box.width / 2, box.y + 1);
        if (top.matches("[data-chunk]:empty")) blank++;
    }
    return { gaps, blank, elements: document.querySelectorAll("*").length };
}"""
_FRAMES = 600
_PIXELS_A_FRAME = 60


async def _measure(browser: Browser, link: str, name: str, runs: int, slowdown: int) -> None:
    tab = await browser.open(link, {"desktop": DESKTOP, "phone": PHONE}[name])
    await tab.knock(name)
    await tab.sees(LAST_WORDS)
    await tab.page.add_init_script(_TIME_TO_OPEN)
    devtools = await tab.page.context.new_cdp_session(tab.page)
    await devtools.send("Network.enable")
    await devtools.send("Network.setCacheDisabled", {"cacheDisabled": True})
    await devtools.send("Emulation.setCPUThrottlingRate", {"rate": slowdown})
    opens = []
    for _ in range(runs):
        await tab.page.reload()
        opens.append(await tab.page.evaluate("() => window.opened"))
    scrolled = await tab.conversation.evaluate(_SCROLL, [_FRAMES, _PIXELS_A_FRAME])
    gaps = sorted(scrolled["gaps"])
    print(
        f"{name}: opens in {statistics.median(opens):,.0f} ms "
        f"({min(opens):,.0f} to {max(opens):,.0f}); frames take {statistics.median(gaps):.1f} ms, "
        f"{gaps[len(gaps) * 99 // 100]:.1f} at the 99th percentile, {gaps[-1]:.1f} at most; "
        f"{scrolled['blank']} of {_FRAMES} blank; {scrolled['elements']:,} elements"
    )
    await tab.page.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--slowdown", type=int, default=1, help="of the page's processor")
    given = parser.parse_args()
    async with big_room(given.events) as room, chromium() as browser:
        print(f"{given.events:,} events, Chromium {browser.launched.version}")
        for name in ("desktop", "phone"):
            await _measure(browser, room.link, name, given.runs, given.slowdown)
        assert not browser.faults, browser.faults


if __name__ == "__main__":
    asyncio.run(main())
