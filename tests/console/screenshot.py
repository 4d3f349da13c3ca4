"""Remakes the console's pictures from a throwaway Billet: `python -m tests.console.screenshot`."""

import asyncio
import tempfile
from pathlib import Path

import billet
from tests.console.fleets import gpu_fleet
from tests.console.histories import store, two_months_of_jobs
from tests.console.running import DESKTOP, Console, chromium
from tests.support.servers import Deployment

IMAGES = Path(__file__).parents[2] / "docs" / "images"
POOL, TARGETS = "training", 54
PICTURES = {"console.png": ("?by=zone", 795), "console-usage.png": ("/usage", 754)}
"""The page that each shows, and its height from the heading down."""


async def photograph(deployment, console_url):
    async with billet.connect(deployment.nats_url, pool=POOL) as client, chromium() as browser:
        await gpu_fleet(client, TARGETS)
        await store(deployment.database_url, POOL, two_months_of_jobs(TARGETS))
        page = await browser.new_page(viewport=DESKTOP)
        for name, (path, height) in PICTURES.items():
            await page.goto(f"{console_url}/pools/{POOL}{path}")
            await page.locator("#pending").wait_for(state="detached")
            heading = await page.locator("main > .heading").bounding_box()
            clip = {"x": 0, "y": heading["y"] - 10, **DESKTOP, "height": height}
            await page.screenshot(path=IMAGES / name, clip=clip, full_page=True)
            print(f"{IMAGES / name}: {(IMAGES / name).stat().st_size // 1000} kB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as deployment:
        deployment.start()
        with Console(Path(folder), {"BILLET_NATS_URL": deployment.nats_url}) as console:
            asyncio.run(photograph(deployment, console.url))
