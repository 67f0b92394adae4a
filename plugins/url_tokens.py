"""Finds an edge worker's token in a URL, and removes it from text that may quote that URL.

Sedna's library sends no header, so the token ends `LC_SERVER` or `WORKER_NAME`, from which the
library makes its URL. It logs the URL when a report fails.
"""

import re

_TOKEN = re.compile(r"[./]token([0-9a-f]{64})")


def token_in(url: str) -> str:
    return found[1] if (found := _TOKEN.search(url)) else ""


def without_tokens(text: str) -> str:
    return _TOKEN.sub("", text)
