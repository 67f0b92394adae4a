"""Makes the README's picture of `trimtab ui`, from the demo's jobs."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from hack import browser

PICTURE = Path(__file__).parents[1] / "docs" / "ui.png"


def take(link):
    with sync_playwright() as playwright:
        page = browser.launch(playwright).new_page(viewport={"width": 1280, "height": 860})
        page.goto(link)
        page.get_by_role("link", name="tuning", exact=True).click()
        page.get_by_role("table", name="Trials", exact=True).wait_for()
        page.wait_for_function(browser.CHARTS_ARE_DRAWN)
        page.screenshot(path=PICTURE)


def main():
    command = [sys.executable, "-m", "trimtab.cli", "demo", "--ui"]
    # `true` stands in for the user's own browser, so that no window opens.
    options = {"env": os.environ | {"BROWSER": "true"}, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as demo:
        try:
            last = next(line for line in demo.stdout if "stay up until" in line)
            take(re.search(r"http://\S+", last)[0])
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate()


if __name__ == "__main__":
    main()
