"""Where `trimtab manager` takes its settings from."""

import pytest
import typer
from typer.testing import CliRunner

from trimtab.cli import manager
from trimtab.controller import TrimtabError

HEAD = "apiVersion: trimtab.dev/v1alpha1\nkind: ManagerSettings\n"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Returns the settings of the manager that would run, or else the complaint."""
    served = []
    monkeypatch.setattr("trimtab.controller.Manager.serve", lambda it: served.append(it._settings))
    monkeypatch.setattr("trimtab.controller.manager.logs.configure_logs", lambda level: None)
    app = typer.Typer(rich_markup_mode=None)
    app.command(**manager.OPTIONS)(manager.manager)

    def start(*flags, file=None, **env):
        if file is not None:
            (tmp_path / "settings.yaml").write_text(file)
            env["TRIMTAB_CONFIG"] = str(tmp_path / "settings.yaml")
        result = CliRunner().invoke(app, flags, env=env)
        if isinstance(result.exception, TrimtabError):
            return str(result.exception)
        return result.output if result.exit_code else served[-1]

    return start


def test_a_flag_beats_a_variable_which_beats_the_file(start):
    file = HEAD + "features: [jobset]\nnamespace: [a, b]\nleader-elect: true\n"
    file += "metrics-bind-address: :1\nhealth-probe-bind-address: :1\n"
    env = {"TRIMTAB_METRICS_BIND_ADDRESS": ":2", "TRIMTAB_HEALTH_PROBE_BIND_ADDRESS": ":2"}
    own = start("--metrics-bind-address=:3", file=file, **env)
    assert (own.metrics_address, own.health_address) == (":3", ":2")
    assert (own.namespaces, own.leader_election) == (["a", "b"], True)
    assert [each.name for each in own.controllers] == ["jobset"]
    own = start("--no-leader-elect", file=file, TRIMTAB_NAMESPACE="c,d")
    assert (own.namespaces, own.leader_election) == (["c", "d"], False)


def test_the_variables_that_kubernetes_makes_for_services_are_passed_over(start):
    env = {"TRIMTAB_WEBHOOKS_PORT": "tcp://10.0.0.1:443", "TRIMTAB_METRICS_SERVICE_HOST": "a"}
    assert start("--features=jobset", **env).name == "trimtab"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"file": HEAD + "leader-elct: true"},
            "no setting leader-elct; did you mean leader-elect?",
        ),
        ({"file": HEAD + "leader-elect: perhaps"}, "--leader-elect"),
        ({"file": HEAD + "image: [a]"}, "image: must be one value"),
        ({"file": HEAD + "metrics-bind-address: 8080"}, "--metrics-bind-address"),
        ({"file": HEAD + "features: [jobs]"}, "--features: no feature 'jobs'"),
        (
            {"file": HEAD.replace("v1alpha1", "v2")},
            "must hold one ManagerSettings of trimtab.dev/v1",
        ),
        ({"TRIMTAB_CONFIG": "/nowhere.yaml"}, "/nowhere.yaml: cannot read it"),
        ({"TRIMTAB_LEADER_ELECTION": "1"}, "did you mean TRIMTAB_LEADER_ELECT?"),
        ({"TRIMTAB_WEBHOOK_URL": "http://a"}, "--webhook-url"),
        ({"TRIMTAB_ALLOWED_ROOT": "data"}, "--allowed-root"),
        ({"file": HEAD + "hive-endpoint: [big=hive:10000]"}, "hive-endpoint: a URL is SCHEME://"),
        ({"TRIMTAB_PRESTO_ENDPOINT": "http://a.invalid http://b.invalid"}, "two endpoints with no"),
        ({"TRIMTAB_DATABRICKS_HOST": "me:secret@a.invalid"}, "must hold no credentials"),
        ({"TRIMTAB_INTERCONNECT_RESOURCE": "ib=a"}, "interconnect-resource: 'ib' is not one of"),
        ({"TRIMTAB_LOG_LEVEL": "loud"}, "--log-level"),
        ({"TRIMTAB_TRAINJOB_PROGRESS": "true"}, "--trainjob-progress needs"),
    ],
)
def test_a_wrong_setting_is_named(start, given, message):
    assert message in start(**given)
