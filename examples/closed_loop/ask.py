"""Sends new images to the edge worker on a forwarded port: `python ask.py [PORT]`."""

import json
import sys
from urllib.request import ProxyHandler, build_opener

from prepare import split

port = sys.argv[1] if sys.argv[1:] else 5000
images, _ = split()[1]
body = json.dumps({"data": images.tolist()}).encode()
# A proxy from the environment could not reach this machine's loopback.
with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", body) as reply:
    answers = json.load(reply)["result"]
print(sum(each["fromCloud"] for each in answers), f"of {len(answers)} images went to the cloud.")
