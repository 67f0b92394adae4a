"""Finds the error in the end of a crashed container's log."""

import re

from trimtab.plugins.url_tokens import without_tokens

_EXCEPTION = re.compile(r"([\w<>]+\.)*\w*(Error|Exception|Exit|Interrupt)(: |$)")
# What PyTorch puts before each line of a rank's traceback.
_RANK = re.compile(r"^\[rank([0-9]+)\]: ?")
_OF_TORCHRUN = re.compile(r"[IWE][0-9]{4} .*torch/distributed/")
_ROOT_CAUSE = re.compile(
    r"Root Cause(?:.*\n){1,5}?\s*rank\s*: (?P<rank>[0-9]+).*"
    r"(?:\n\s*exitcode\s*: -(?P<signal>[0-9]+))?"
)
_IN_FULL_IMAGE = re.compile(r"No module named '(joblib|numpy|safetensors|scipy|sklearn|xgboost)'")
# How Gloo, NCCL and torchrun's rendezvous report that another rank is gone.
_LOST_PEER = re.compile(
    r"Connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError"
    r"|Dist(Network|Store)Error|Rendezvous(Connection|Closed)Error"
)


def error_in(log: str) -> tuple[str, list[str]]:
    """The error of the last traceback or else the last line, and the lines that end with it.

    Under torchrun, both are those of the rank that failed first.
    """
    log = without_tokens(log)
    cause = _ROOT_CAUSE.search(log)
    if cause:
        # torchrun's summary is the last traceback. In a log that is cut, nothing else may be left.
        log = log[: cause.start()].rpartition("Traceback (most recent call last):")[0]
    lines = [each for each in log.splitlines() if each.strip()]
    if cause:
        lines = _of_rank(cause["rank"], lines)
    lines = _up_to_the_error([_RANK.sub("", each, count=1) for each in lines])
    error = lines[-1].strip() if lines else ""
    if _IN_FULL_IMAGE.search(error):
        error += " (of trimtab's images, only the full one has it)"
    if cause and cause["signal"]:
        error = f"killed by signal {cause['signal']}"
    return f"rank {cause['rank']}: {error or 'see its log'}" if cause else error, lines


def blames_a_peer(error: str) -> bool:
    """Whether the error only says that another process was lost, which then failed first."""
    return bool(_LOST_PEER.search(error))


def _of_rank(rank: str, lines: list[str]) -> list[str]:
    """The lines that are marked as that rank's, or else those with no mark."""
    marked = [(mark and mark[1], each) for each in lines for mark in [_RANK.match(each)]]
    own = [line for mark, line in marked if mark == rank]
    return own or [line for mark, line in marked if not (mark or _OF_TORCHRUN.match(line))]


def _up_to_the_error(lines: list[str]) -> list[str]:
    """Output that a program had buffered comes after its traceback, and is cut off."""
    # A log is cut to its end, so the traceback's first line may be gone.
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    after = range(frames[-1], len(lines)) if frames else ()
    return next((lines[: each + 1] for each in after if _EXCEPTION.match(lines[each])), lines)
