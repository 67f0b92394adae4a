"""An operator's own settings, and `--reload`."""

import os
import subprocess
import sys
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel, Field, SecretStr

from trimtab.apis import Duration
from trimtab.controller import Config, Manager
from trimtab.controller.manager.command import Command
from trimtab.controller.manager.manager import settings_of


class Settings(BaseModel):
    url: str = Field(description="Takes 100% of it.")
    batch_size: int = Field(default=10, ge=1)
    is_loud: bool = True
    zones: list[str] = []
    weights: dict[str, int] = {}
    every: Duration = timedelta(minutes=1)
    mode: Literal["a", "b"] = "a"
    password: SecretStr | None = None


config = Config(Settings, env_prefix="SHOP_")


@pytest.fixture
def read(monkeypatch, tmp_path):
    def read(*flags, file=None, encoding="utf-8", **variables):
        if file is not None:
            (tmp_path / "settings.yaml").write_text(file, encoding=encoding)
            flags += (f"--config={tmp_path / 'settings.yaml'}",)
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return Command(settings_of(Manager(config)), flags).settings.dependencies[0].value

    return read


def test_flags_variables_and_the_file_say_the_same(read):
    wanted = Settings(
        url="é", batch_size=3, is_loud=False, zones=["a", "b"], weights={"a": 1}, every="90s"
    )
    flags = "--url=é --batch-size=3 --no-is-loud --zones=a --zones=b --weights=a=1 --every=1m30s"
    assert read(*flags.split()) == wanted
    variables = {"URL": "é", "BATCH_SIZE": "3", "IS_LOUD": "false", "ZONES": "a, b", "MODE": ""}
    variables |= {"WEIGHTS": "a=1", "EVERY": "90s", "WEBHOOKS_PORT": "tcp://10.0.0.1:443"}
    assert read(**{f"SHOP_{name}": text for name, text in variables.items()}) == wanted
    text = "url: é\nbatch-size: 3\nis-loud: no\nzones: [a, b]\nweights: {a: 1}\nevery: 90s\nmode:\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert read(file=text.replace("\n", "\r\n"), encoding=encoding) == wanted
    assert read(file=f"apiVersion: trimtab.dev/v1alpha1\nkind: ManagerSettings\n{text}") == wanted


def test_a_flag_beats_a_variable_which_beats_the_file(read):
    file = "url: file\nbatch-size: 1\nzones: one"
    found = read("--url=flag", file=file, SHOP_URL="variable", SHOP_BATCH_SIZE="2")
    assert (found.url, found.batch_size, found.zones) == ("flag", 2, ["one"])
    assert read("--url=a", file="# nothing yet\n") == Settings(url="a")


@pytest.mark.parametrize(
    ("flags", "given", "problem"),
    [
        ([], {}, "--url or SHOP_URL: Field required"),
        (["--url=a", "--batch-size=0"], {}, "--batch-size: Input should be greater"),
        (["--url=a"], {"SHOP_EVERY": "hunter2"}, "SHOP_EVERY: expected a duration"),
        (["--url=a"], {"SHOP_BATCHSIZE": "1"}, "did you mean SHOP_BATCH_SIZE?"),
        (["--url=a"], {"SHOP_CONFIG": "absent.yaml"}, "absent.yaml: cannot read it"),
        ([], {"file": "url: 1.10"}, "settings.yaml: url: Input should be a valid string"),
        ([], {"file": "batch_size: 1"}, "did you mean batch-size?"),
        ([], {"file": "- url"}, "must hold one mapping"),
        ([], {"file": "url: a\n---\nurl: b"}, "must hold one mapping"),
        ([], {"file": "url: [a"}, "invalid YAML"),
        ([], {"file": "url: é", "encoding": "cp1252"}, "save it as UTF-8"),
        ([], {"file": "apiVersion: trimtab.dev/v9\nkind: ManagerSettings"}, "must be a Manager"),
    ],
)
def test_what_is_wrong_is_named_by_where_it_was_given(flags, given, problem, read, capsys):
    with pytest.raises(SystemExit):
        read(*flags, **given)
    assert problem in (told := capsys.readouterr().err)
    assert "hunter2" not in told


def test_help_shows_them_and_a_clash_is_named(read, capsys):
    with pytest.raises(SystemExit):
        read("--help")
    assert "Takes 100% of it. Required." in (shown := capsys.readouterr().out)
    assert "[1m0s]" in shown

    class Clashing(BaseModel):
        shards: int = 1

    with pytest.raises(SystemExit, match="the manager has --shards too"):
        Manager(Config(Clashing, env_prefix="A_")).main([])


PROGRAM = """
from pydantic import BaseModel
from trimtab.controller import Config, Manager
import words

class Settings(BaseModel):
    name: str

async def greet(client):
    print(words.GREETING, config.get().name, flush=True)

config = Config(Settings, env_prefix="GREETER_")
Manager(config, greet).main()
"""


def test_reload_follows_the_source_and_the_settings_and_outlasts_a_mistake(plane, tmp_path):
    (source := tmp_path / "the source").mkdir()
    (source / "main.py").write_text(PROGRAM)
    (words := source / "words.py").write_text("GREETING = 'hello'")
    (settings := tmp_path / "settings.yaml").write_text("name: a")
    command = [sys.executable, "-B", source / "main.py", "--reload", "--config", settings]
    variables = os.environ | {"KUBECONFIG": str(plane.kubeconfig)}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=variables, **output) as program:

        def prints(text):
            return any(text in line for line in program.stdout)

        try:
            assert prints("hello a")
            words.write_text("GREETING = ")
            assert prints("SyntaxError")
            words.write_text("GREETING = 'hi'")
            assert prints("hi a")
            settings.write_text("name: b")
            assert prints("hi b")
        finally:
            program.terminate()
        # The pipe ends only once the restarted program has ended too.
        assert "stopping" in program.stdout.read()
