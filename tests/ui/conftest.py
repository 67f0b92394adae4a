import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from hack import browser as chromium
from tests.local.support import trimtab_command


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@pytest.fixture
def page(browser):
    """A test fails if the page throws, runs a user's script, or asks another host for anything."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda each: faults.append(each.error))
        context.on("dialog", lambda each: (faults.append(each.message), each.dismiss()))
        # Vue logs what a component throws. A refused request is logged too, and is no fault.
        thrown = re.compile(r"^\w*Error|Content Security Policy")
        context.on("console", lambda e: thrown.search(e.text) and faults.append(e.text))
        own = re.compile(r"(blob:)?http://127\.0\.0\.1:")
        context.on("request", lambda e: own.match(e.url) or faults.append(e.url))
        yield context.new_page()
    assert faults == []


@pytest.fixture
def look(page):
    """Checks that the screen fits a narrow window. `TRIMTAB_SCREENSHOTS=DIR` saves pictures."""

    def look(name):
        directory = os.environ.get("TRIMTAB_SCREENSHOTS")
        for width, theme in ((400, "light"), (1280, "dark"), (1280, "light")):
            page.set_viewport_size({"width": width, "height": 800})
            page.evaluate("theme => document.documentElement.style.colorScheme = theme", theme)
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
            page.wait_for_function(chromium.CHARTS_ARE_DRAWN)
            if directory:
                path = Path(directory, f"{name}-{theme}-{width}.png")
                page.screenshot(path=path, full_page=True)

    return look


@pytest.fixture(scope="session")
def serve():
    @contextlib.contextmanager
    def serve(kubeconfig, *flags):
        """Runs `trimtab ui`, and yields its link."""
        command = trimtab_command("ui", "--no-browser", "--kubeconfig", kubeconfig, *flags)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, **options) as process:
            try:
                yield re.search(r"http://\S+", process.stdout.readline())[0]
            finally:
                process.send_signal(signal.SIGINT)
            assert (process.stdout.read(), process.wait()) == ("", 0)

    return serve
