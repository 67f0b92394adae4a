"""A container's file system: the host's, read-only, under a private root that holds its volumes.

A mount point cannot be made in a read-only directory. So each directory on the way to one is
replaced by a private, writable one, whose entries are links to the host's under `/.host`.
"""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HOME = Path("/.home")

_ROOT = Path("/")
_HOST = Path("/.host")
# The host's /run has the sockets of its name service, which would answer in place of ours.
_EMPTY = (Path("/run"), Path("/dev"), Path("/proc"), HOME, _HOST)
_WRITABLE = (Path("/tmp"), Path("/var/tmp"), Path("/etc"))


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    read_only: bool = False


def build_root(
    root: Path,
    *,
    mounts: Sequence[Mount],
    etc: Mapping[str, str],
    working_directory: Path,
    keep_visible: Iterable[Path],
    read_only: bool = False,
) -> list[str]:
    """Lay out `root` afresh, and return the bubblewrap arguments that make it a container's root.

    `keep_visible` are host directories that no volume may hide, such as the Python environment.
    """
    mounts = [Mount(each.source, _resolve(each.target), each.read_only) for each in mounts]
    covered = {each.target for each in mounts}
    empty = {*_EMPTY, *covered}
    private = set(_WRITABLE)
    start = _resolve(working_directory, covered)
    if not os.access(f"{start}/.", os.X_OK):
        empty.add(start)
    elif not private.isdisjoint(start.parents):
        private.add(start)
    private |= {parent for each in (*empty, *private) for parent in each.parents}

    remove_tree(root)
    shown = _mirror(root, _ROOT, private, empty, start)
    for name, content in etc.items():
        (root / "etc").mkdir(exist_ok=True)
        (root / "etc" / name).unlink(missing_ok=True)
        (root / "etc" / name).write_text(content)
    (root / HOME.name).mkdir(exist_ok=True)

    arguments: list[str | Path] = ["--bind", root, _ROOT, "--ro-bind", _ROOT, _HOST]
    for directory in shown:
        arguments += ["--ro-bind-try", directory, directory]
    arguments += ["--dev", "/dev", "--proc", "/proc"]
    for mount in sorted(mounts, key=lambda each: each.target):
        arguments += ["--bind", mount.source, mount.target]
    for directory in keep_visible:
        if not empty.isdisjoint(directory.parents):
            arguments += ["--ro-bind-try", directory, directory]
    arguments += ["--dir", start, "--chdir", start]
    # Volumes become read-only last, because mount points may have to be made inside them.
    for mount in mounts:
        if mount.read_only:
            arguments += ["--remount-ro", mount.target]
    if read_only:
        arguments += ["--remount-ro", _ROOT]
    return [str(each) for each in arguments]


def remove_tree(directory: Path) -> None:
    """Remove a directory that pods wrote to, if it exists."""
    shutil.rmtree(directory, ignore_errors=True)
    if directory.exists():
        # A pod may have left directories that even their owner cannot enter or change.
        for parent, children, _ in os.walk(directory):
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(directory, ignore_errors=True)


def _resolve(target: Path, volumes: Iterable[Path] = ()) -> Path:
    """Follow the host's links, such as /var/run, as far as the container has them too."""
    resolved, hidden = _ROOT, {*_EMPTY, *volumes}
    for part in Path(os.path.normpath(_ROOT / target)).parts[1:]:
        resolved /= part
        has_links = resolved.parent not in _WRITABLE and hidden.isdisjoint(resolved.parents)
        if has_links and os.path.isdir(resolved):  # noqa: PTH112 (Path.is_dir may raise)
            resolved = Path(os.path.realpath(resolved))
    return resolved


def _mirror(
    root: Path, directory: Path, private: set[Path], empty: set[Path], start: Path
) -> list[Path]:
    """Make the private copy of `directory`. Return the host directories to mount in it.

    The way to the working directory `start` has no links, so that `pwd` gives its usual path.
    """
    copy = root / directory.relative_to(_ROOT)
    copy.mkdir(parents=True)
    try:
        entries = list(os.scandir(directory))
    except OSError:
        return []
    shown = []
    for entry in entries:
        path = directory / entry.name
        if path in empty:
            continue
        if path in private:
            shown += _mirror(root, path, private, empty, start)
        elif directory == _ROOT and entry.is_symlink():
            (copy / entry.name).symlink_to(path.readlink())
        elif (directory == _ROOT or start.is_relative_to(path)) and entry.is_dir():
            shown.append(path)
        else:
            # A mount would keep the real path, unlike a link, but each costs a millisecond.
            (copy / entry.name).symlink_to(_HOST / path.relative_to(_ROOT))
    return shown
