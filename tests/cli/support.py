import subprocess

from tests.local.support import trimtab_command


def trimtab(*arguments, **options):
    command = trimtab_command(*arguments)
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=280, **options)


def output_of(*arguments, **options):
    done = trimtab(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal_of(*arguments, **options):
    """The one line with which the command gives up."""
    done = trimtab(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    [line] = done.stderr.splitlines()
    assert line.startswith("error: ")
    return line
