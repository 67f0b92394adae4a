"""Starts the machine's own Chromium for Playwright, with none of its background traffic."""

import shutil

CHARTS_ARE_DRAWN = """() => [...document.querySelectorAll(".plot")].every(
    (plot) => Math.abs(plot.querySelector(".main-svg")?.clientWidth - plot.clientWidth) < 2)"""
_NAMES = ["chromium", "chromium-browser", "google-chrome"]
_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def launch(playwright):
    if not (path := next(filter(None, map(shutil.which, _NAMES)), None)):
        raise RuntimeError("this needs Chromium on PATH; on Debian, run `apt-get install chromium`")
    return playwright.chromium.launch(executable_path=path, args=_FLAGS)
