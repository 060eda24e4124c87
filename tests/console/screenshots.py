"""Take the manual's screenshots from a real server. scripts/screenshots runs this."""

import argparse
import math
import shutil
import tempfile
import threading
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import waypost
from tests.console.driving import log_in
from tests.console.shop import Shop
from tests.support.server import ROOT, Server

LOOKS = {"light": ("light", 1280, 800), "dark": ("dark", 1280, 800), "narrow": ("light", 400, 800)}
# File name: the page, and its look.
MANUAL = {
    "console": ("home", "light"),
    "queue": ("queue", "light"),
    "search": ("search", "light"),
    "message": ("message", "dark"),
    "dead-letters": ("dead", "light"),
    "undo": ("undo", "light"),
    "charts": ("queue-charts", "dark"),
    "name": ("name", "light"),
    "timeline": ("timeline", "light"),
    "map": ("map", "light"),
}


def trade(shop, stop):
    """Traffic that rises and falls, so that the charts have something to show."""
    start = time.monotonic()
    while not stop.wait(0.25 + 0.15 * math.sin((time.monotonic() - start) / 45)):
        shop.send(waypost.Queue("emails"))
        if shop.random.random() < 0.4:
            shop.send(waypost.Topic("events.shipped"))
        if shop.random.random() < 0.1:
            shop.send(waypost.Queue("orders"))


def shoot(server, shots):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-headless-shell")
        )
        page = browser.new_page()
        log_in(page, server)
        for file, (path, look) in shots.items():
            scheme, width, height = LOOKS[look]
            page.set_viewport_size({"width": width, "height": height})
            page.emulate_media(color_scheme=scheme)
            page.goto(server.url + path, wait_until="networkidle")
            page.screenshot(path=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=15.5, help="of traffic before the pictures"
    )
    parser.add_argument("--all", type=Path, metavar="FOLDER", help="every page in every look")
    parser.add_argument("--only", nargs="+", metavar="FILE", help="those whose names start so")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        shop, stop = Shop(server), threading.Event()
        trader = threading.Thread(target=trade, args=(shop, stop), daemon=True)
        trader.start()
        time.sleep(options.minutes * 60)
        shop.delete_some()
        pages = shop.pages()
        if options.all:
            shots = {
                options.all / f"{name}-{look}.png": (path, look)
                for name, path in pages.items()
                for look in LOOKS
            }
        else:
            shots = {
                ROOT / "docs" / "images" / f"{file}.png": (pages[name], look)
                for file, (name, look) in MANUAL.items()
            }
        only = tuple(options.only or [""])
        shoot(server, {file: shot for file, shot in shots.items() if file.name.startswith(only)})
        stop.set()
        trader.join()
        shop.close()


if __name__ == "__main__":
    main()
