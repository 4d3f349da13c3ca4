"""A real `billet console`, and a real Chromium to look at it."""

import contextlib
import re

import httpx
from playwright.async_api import async_playwright

from tests.support.tools import installed_tool
from tests.support.web_server import WebServer

DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 360, "height": 740}


class Console(WebServer):
    def __init__(self, folder, env, *arguments):
        super().__init__("console", folder, env, arguments)

    def get(self, path, **options):
        return httpx.get(self.url + path, trust_env=False, verify=False, timeout=60, **options)


def words_on(console, path):
    return " ".join(re.sub("<[^>]*>", " ", console.get(path).raise_for_status().text).split())


@contextlib.asynccontextmanager
async def chromium():
    program = installed_tool("chromium", "chromium-browser")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        try:
            yield browser
        finally:
            await browser.close()
