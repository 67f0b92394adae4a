"""`python -m hack.bench [WORK...]`: trimtab beside its peers, on one API server. Needs Linux."""

import argparse
import asyncio
import logging

import structlog

from examples.operators.widgets import Widget
from hack.bench.programs import LIBRARIES, available, machine
from hack.bench.works import WORKS, Bench
from trimtab.apis import crd
from trimtab.controller import Client
from trimtab.controller.testing import ControlPlane
from trimtab.ops.definitions import apply_definitions

# By default the server would move its audit log away at 100 MB.
_FLAGS = ["--audit-log-maxsize=100000"]


async def main(arguments):
    peers = available(arguments.peers.split(","))
    print(f"{machine()}; medians of {arguments.rounds} rounds")
    with ControlPlane(audit=True, apiserver_flags=_FLAGS) as plane:
        async with Client(plane.kubeconfig) as client:
            await apply_definitions(client, [crd(Widget)])
            bench = Bench(plane, client, peers, arguments.rounds, arguments.scale)
            for name in arguments.works or WORKS:
                await WORKS[name](bench)


def work_name(name):
    if name not in WORKS:
        raise argparse.ArgumentTypeError(f"the works are {', '.join(WORKS)}")
    return name


parser = argparse.ArgumentParser(prog="python -m hack.bench")
parser.add_argument("works", nargs="*", type=work_name)
parser.add_argument("--peers", default="trimtab,go,rust,kopf,floor", help=f"also {LIBRARIES}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="multiplies each count")
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
asyncio.run(main(parser.parse_args()))
