"""Starts the machine's own Chromium for Playwright, with none of its background traffic."""

import shutil

FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def launch(playwright):
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        raise SystemExit("this needs Chromium on PATH; on Debian, run `apt-get install chromium`")
    return playwright.chromium.launch(executable_path=path, args=FLAGS)
