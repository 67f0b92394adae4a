"""Sets aside the files of an earlier cluster's claims, which a new start would otherwise erase."""

import contextlib
import itertools
import mmap
import os
import re
import shutil
from datetime import datetime
from pathlib import Path

# In the protobuf of a stored PersistentVolume, the claim's namespace and name are the fields 2 and
# 3 of `claimRef`, and field 4 is the claim's UID. Each has a tag and a length before it.
_NAMES = re.compile(rb"\x12.([a-z0-9-]+)\x1a(?:[\x80-\xff]\x01|.)([a-z0-9][a-z0-9.-]*)\Z", re.S)
_UID_FIELD = b"\x22\x24"
_NAMES_BYTES = 330
_LONGEST_NAME = 200


def set_aside(claims: Path, etcd: Path, into: Path) -> Path | None:
    """Move each claim that has files to `<time>/<namespace>/<claim>` in `into`.

    Return the new directory `<time>`, if there was anything to move.
    """
    volumes = sorted(claims.iterdir()) if claims.is_dir() else []
    volumes = [each for each in volumes if _has_files(each)]
    if not volumes:
        return None
    folder = _new_folder(into)
    for volume in volumes:
        namespace, name = _claim_of(volume.name, etcd) or ("", volume.name)
        target = folder / namespace / name
        if os.path.lexists(target):
            # A volume that was retained has the name of the claim that replaced its own.
            target = target.with_name(f"{name[:_LONGEST_NAME]}-{volume.name}")
        target.parent.mkdir(exist_ok=True)
        shutil.move(volume, target)
    return folder


def _has_files(volume: Path) -> bool:
    if not volume.is_dir():
        return True
    # A pod may have closed the directory, and then even its owner could not read or move it.
    volume.chmod(volume.stat().st_mode | 0o700)
    return any(volume.iterdir())


def _new_folder(parent: Path) -> Path:
    # Until now the claims lay in a directory that other users could not enter.
    parent.mkdir(mode=0o700, exist_ok=True)
    time = datetime.now().astimezone().strftime("%Y-%m-%d_%H-%M-%S")
    names = itertools.chain([time], (f"{time}_{number}" for number in itertools.count(2)))
    folder = next(parent / name for name in names if not os.path.lexists(parent / name))
    folder.mkdir()
    return folder


def _claim_of(volume: str, etcd: Path) -> tuple[str, str] | None:
    """The namespace and name of the claim for which the volume `pvc-<UID>` was made.

    Only etcd has them. Its files are searched, which needs no server and works if they are damaged.
    """
    uid = _UID_FIELD + os.fsencode(volume.removeprefix("pvc-"))
    for path in [*etcd.glob("member/snap/db"), *etcd.glob("member/wal/*.wal")]:
        with (
            contextlib.suppress(OSError, ValueError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored,
        ):
            at = 0
            while (at := stored.find(uid, at + 1)) >= 0:
                if found := _NAMES.search(stored[max(at - _NAMES_BYTES, 0) : at]):
                    return found[1].decode(), found[2].decode()
    return None
