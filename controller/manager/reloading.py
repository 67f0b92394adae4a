"""`--reload`: runs the program again whenever its source changes."""

import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from trimtab.controller.errors import ConfigError


def run_reloading(arguments: list[str], files: Collection[Path]) -> None:
    """Run this program with `arguments`, until a signal. `files` are watched beside its source."""
    try:
        import watchfiles
    except ImportError:
        raise ConfigError("--reload needs watchfiles: install trimtab's `reload` extra") from None

    is_source, others = watchfiles.PythonFilter(), {each.resolve() for each in files}

    def matters(change: watchfiles.Change, path: str) -> bool:
        return is_source(change, path) or Path(path) in others

    def announce(changes: set[tuple[watchfiles.Change, str]]) -> None:
        names = ", ".join(sorted({Path(path).name for _, path in changes}))
        print(f"{names} changed: restarting", file=sys.stderr, flush=True)

    # An editor replaces a file, so it is the file's folder that must be watched.
    folders = {_source_folder(), *(each.parent for each in others)}
    interpreter = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    watchfiles.run_process(
        *folders,
        target=shlex.join([sys.executable, *interpreter, *arguments]),
        target_type="command",
        watch_filter=matters,
        callback=announce,
        ignore_permission_denied=True,
    )


def _source_folder() -> Path:
    main = sys.modules["__main__"]
    path = Path(str(main.__file__)).resolve()
    if main.__spec__:
        # The top package of `python -m a.b.c`.
        return path.parents[max(main.__spec__.name.count(".") - 1, 0)]
    # An installed command lies in a `bin` folder, far from the source.
    return path.parent if path.suffix == ".py" else Path.cwd()
