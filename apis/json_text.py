"""Measures and cuts JSON text without parsing it, since parsing is what would cost too much."""

import re

# The closing quote is optional, so that even broken text is scanned only once.
_REST_OF_STRING = rb'(?:[^"\\]++|\\.)*+"?'
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"%s)*+(?:([\[{])|([\]}]))?' % _REST_OF_STRING, re.S)
# What `count_maps` skips: strings, and the maps of `managedFields`, known by their keys' prefixes.
_NO_PART = re.compile(rb'"(?:[fkv]:%s|\.")(?::\{)?|"%s' % (_REST_OF_STRING, _REST_OF_STRING), re.S)


def cut_below(json: bytes, levels: int) -> bytes:
    """`json`, with each list and map emptied that lies inside `levels` others."""
    if json.count(b"[") + json.count(b"{") <= levels:
        return json
    kept, start, depth = [], 0, 0
    for match in _UP_TO_BRACKET.finditer(json):
        if match.lastindex == 1:
            if depth == levels:
                kept.append(json[start : match.end()])
                start = len(json)
            depth += 1
        elif match.lastindex == 2:
            depth -= 1
            if depth == levels:
                start = match.end() - 1
    return b"".join([*kept, json[start:]])


def count_maps(json: bytes) -> int:
    """The number of maps in `json`, apart from the maps in `managedFields`."""
    return _NO_PART.sub(b"", json).count(b"{")


def has_more_maps_than(json: bytes, most: int) -> bool:
    return json.count(b"{") > most and count_maps(json) > most


def printable(text: str) -> str:
    """`text`, with an escape for what UTF-8 cannot encode, as in an undecodable file name."""
    return text.encode(errors="backslashreplace").decode()
