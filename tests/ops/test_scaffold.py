import json
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
import yaml
from packaging.requirements import Requirement

from trimtab.controller import ConfigError
from trimtab.ops.scaffold import write_project


def python(directory, *arguments):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_new_project_passes_its_tests_and_prints_its_manifests(tmp_path):
    project = tmp_path / "my café"
    python(tmp_path, "trimtab.cli", "new", project.name, "--kind=TLSPolicy", "--group=a.test")
    assert "3 passed" in python(project, "pytest")
    python(project, "ruff", "check", "--select=E4,E7,E9,F", ".")

    printed = python(project, "tlspolicy_operator", "manifests")
    objects = {each["kind"]: each for each in yaml.safe_load_all(printed)}
    assert objects["CustomResourceDefinition"]["metadata"]["name"] == "tlspolicies.a.test"
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["python", "-m", "tlspolicy_operator"]


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        (None, None),
        ({"url": "file:///my%20code", "dir_info": {}}, "file:///my%20code"),
        (
            {"url": "https://example.com/t.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.com/t.git@abc",
        ),
    ],
)
def test_it_depends_on_trimtab_from_where_this_copy_came(origin, url, tmp_path, monkeypatch):
    (tmp_path / "METADATA").write_text("Name: trimtab\nVersion: 1.2\n")
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(tmp_path))
    write_project(tmp_path, kind="Widget", group="example.com")
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    for (text,) in (project["dependencies"], project["optional-dependencies"]["test"]):
        requirement = Requirement(text)
        assert (requirement.url, str(requirement.specifier)) == (url, "" if url else ">=1.2")


def test_no_file_is_replaced(tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    with pytest.raises(ConfigError, match=r"would replace .*pyproject\.toml"):
        write_project(tmp_path, kind="Widget", group="example.com")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "pyproject.toml": "mine"
    }


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(ConfigError, match=r"cannot write .*notes"):
        write_project(tmp_path / "notes", kind="Widget", group="example.com")


@pytest.mark.parametrize(
    ("kind", "group", "cause"),
    [
        ("widget", "example.com", "is no kind"),
        ("A\n", "example.com", "is no kind"),
        ("ConfigMap", "example.com", "is taken"),
        ("Context", "example.com", "is taken"),
        ("Widget", "example", "is no API group"),
        ("Widget", 'a.com", x="', "is no API group"),
        ("Widget", "mine.k8s.io", "belongs to Kubernetes"),
    ],
)
def test_names_that_would_not_work_are_refused(kind, group, cause, tmp_path):
    with pytest.raises(ConfigError, match=cause):
        write_project(tmp_path, kind=kind, group=group)
    assert list(tmp_path.iterdir()) == []
