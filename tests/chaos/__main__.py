"""`python -m tests.chaos [FAULT...]`."""

import argparse
import asyncio
import logging
import tempfile
from pathlib import Path

import structlog

from tests.chaos.faults import FAULTS
from tests.chaos.run import run


async def main(arguments):
    faults = [each for each in FAULTS if each.__name__ in arguments.faults] or FAULTS
    print(f"{arguments.objects} objects, seed {arguments.seed}; seconds from the end of each fault")
    with tempfile.TemporaryDirectory(prefix="trimtab-chaos-") as scratch:
        directory = arguments.keep or Path(scratch)
        options = {"size": arguments.objects, "seconds": arguments.seconds, "seed": arguments.seed}
        async for recovery in run(faults, directory, shards=arguments.shards, **options):
            print(recovery, flush=True)
    print("No child was lost or doubled, no ended job ran again, and no write came late.")
    print("Edge jobs used each sample once, and lost no round.")


def fault_name(name):
    if name not in (known := [each.__name__ for each in FAULTS]):
        raise argparse.ArgumentTypeError(f"the faults are {', '.join(known)}")
    return name


parser = argparse.ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("faults", nargs="*", type=fault_name)
parser.add_argument("--objects", type=int, default=500)
parser.add_argument("--seconds", type=float, default=20, help="how long an outage lasts")
parser.add_argument("--shards", type=int, default=0, help="an even number, to have both work")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--keep", type=Path, metavar="DIR", help="a new directory for the logs")
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
asyncio.run(main(parser.parse_args()))
