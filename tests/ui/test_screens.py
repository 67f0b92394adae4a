"""Each screen and action in Chromium, on the local cluster with the demo's jobs."""

import asyncio
import csv
import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.training import train_job
from tests.ui.test_states import aside, heading
from trimtab.ops.cluster import running_cluster
from trimtab.ops.demo.jobs import run_locally

pytestmark = pytest.mark.browser
STOCK = {"name": "torch-distributed"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        aside(asyncio.run, run_locally(cluster, lambda source, text: None))
        cluster.kubectl("apply", "-f", Path(__file__).with_name("hostile.yaml"))
        yield cluster


@pytest.fixture(scope="module")
def link(cluster, serve):
    with serve(cluster.kubeconfig) as link:
        yield link


@pytest.fixture(autouse=True)
def opened(page, link):
    page.goto(link)


def start(cluster, name, script, **trainer):
    trainer |= {"command": ["python", "-c", script]}
    job = train_job(name, runtimeRef=STOCK, trainer=trainer)
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(job.to_dict()))


def open_job(page, name, tab=None):
    page.get_by_role("link", name=name, exact=True).click()
    if tab:
        page.get_by_role("button", name=tab, exact=True).click()


def table(page, name):
    return page.get_by_role("table", name=name, exact=True).locator("tbody tr")


def test_the_list_has_every_kind_and_keeps_its_filters_in_the_url(page, look):
    jobs = table(page, "Jobs")
    expect(jobs.filter(has_text="digits").filter(has_text="TrainJob")).to_contain_text("Complete")
    expect(jobs.filter(has_text="crash")).to_contain_text(re.compile("Failed.*ValueError: <img"))
    for kind in ("Experiment", "IncrementalLearningJob", "FederatedLearningJob", "JointInference"):
        expect(jobs.filter(has_text=kind).first).to_be_visible()
    look("jobs")
    page.get_by_label("Kind").select_option("TrainJob")
    page.get_by_label("State").select_option("Failed")
    page.get_by_label("Namespace").select_option("default")
    page.get_by_role("heading", name="Jobs").click()
    page.keyboard.type("/valueerror")
    page.reload()
    assert page.url.endswith("/?kind=TrainJob&state=Failed&namespace=default&q=valueerror")
    expect(jobs).to_have_text([re.compile("^crash")])
    page.get_by_role("searchbox").fill("<img src=x onerror=alert(8)> nothing")
    expect(heading(page, "No job matches")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")
    page.get_by_role("button", name="Dark theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_job_has_its_curve_its_pods_its_logs_its_events_and_its_yaml(page, look):
    table(page, "Jobs").filter(has_text="TrainJob").get_by_role("link", name="digits").click()
    kinds = ["TrainJob digits", "JobSet digits", "Job digits-node-0", "Pod digits", "Pod digits"]
    expect(table(page, "Objects")).to_contain_text(kinds)
    expect(page.get_by_role("img", name="loss by").locator(".js-line")).to_have_count(1)
    look("job")
    page.get_by_role("button", name="Logs").click()
    log = page.get_by_role("region", name="Log")
    for rank in (0, 1):
        expect(log.locator(".line", has_text=f"rank {rank} of 2 holds")).to_have_count(1)
    look("logs")
    page.get_by_label("Pod").select_option(index=2)
    expect(log.locator(".line", has_text="of 2 holds")).to_have_text([re.compile("rank 1 of")])
    page.get_by_label("Filter").fill("HELD-OUT")
    expect(log.locator(".line")).to_have_count(1)
    page.get_by_role("button", name="Events").click()
    expect(table(page, "Events").filter(has_text="SuccessfulCreate")).to_have_count(2)
    look("events")
    page.get_by_role("button", name="YAML").click()
    expect(page.get_by_label("YAML")).to_contain_text("numNodes: 2")
    look("yaml")


def test_a_failure_comes_first_and_markup_stays_text(page, look, link):
    open_job(page, "crash")
    expect(page.get_by_label("Cause")).to_contain_text("ValueError: <img src=x onerror=alert(4)>")
    expect(page.get_by_label("Cause")).not_to_contain_text("[31m")
    look("failure")
    page.get_by_role("button", name="Logs").click()
    log = page.get_by_role("region", name="Log")
    expect(log).to_contain_text("<script>alert(2)</script> {{ alert(3) }}")
    page.get_by_role("button", name="YAML").click()
    expect(page.get_by_label("YAML")).to_contain_text("</pre><img src=x onerror=alert(1)>")
    for key in ("job", "page"):
        page.goto(f"{link.partition('#')[0]}?{key}=<img src=x onerror=alert(9)>")
        expect(page.get_by_text("<img src=x onerror=alert(9)>").last).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)


def test_an_experiment_has_its_best_and_its_trials_sorted_and_exported(page, look, cluster):
    stored = json.loads(cluster.kubectl("get", "experiment", "tuning", "-o", "json"))
    best = stored["status"]["currentOptimalTrial"]["bestTrialName"]
    open_job(page, "tuning")
    expect(page.get_by_role("img", name="best accuracy by").locator(".point")).to_have_count(6)
    trials = table(page, "Trials")
    expect(trials.first).to_contain_text(best)
    look("experiment")
    page.get_by_role("button", name="Trials").click()
    expect(page.get_by_label("Parallel coordinates").locator("polyline")).to_have_count(6)
    look("trials")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    assert download.value.suggested_filename == "tuning.csv"
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        exported = list(csv.DictReader(file))
    assert (exported[0]["name"], len(exported)) == (best, 6)
    by_gamma = [each["name"] for each in sorted(exported, key=lambda e: float(e["gamma"]))]
    for order in (by_gamma, by_gamma[::-1]):
        page.get_by_role("button", name="gamma").click()
        expect(trials).to_contain_text(order)
    open_job(page, best, "Logs")
    expect(page.get_by_role("region", name="Log")).to_contain_text(f"={exported[0]['accuracy']}")
    page.get_by_label("Owners").get_by_role("link", name="tuning").click()
    expect(heading(page, "Experiment tuning")).to_be_visible()


def test_trials_curves_lie_over_each_other_and_their_names_stay_text(page, look):
    open_job(page, "odd", "Trials")
    for metric in ("<img src=x onerror=alert(5)>", "__proto__"):
        expect(page.get_by_role("img", name=metric).locator(".js-line")).to_have_count(4)
    expect(table(page, "Trials").last).to_contain_text("<a href='javascript:alert(7)'>x</a>")
    expect(page.get_by_label("Parallel coordinates")).to_contain_text("<b>mode</b>")
    look("odd-trials")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    assert ",'=alert(6)," in Path(download.value.path()).read_text()
    page.get_by_role("button", name="Overview").click()
    page.get_by_role("img", name="best <img").locator(".point").last.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("best <img src=x onerror=alert(5)>")
    expect(page.locator("main img, main b:text('mode')")).to_have_count(0)


def test_the_edge_has_its_nodes_its_rounds_its_sites_and_its_share(page, look):
    page.get_by_role("link", name="Edge").click()
    expect(table(page, "Nodes").filter(has_text="yes")).to_have_count(3)
    incremental = page.get_by_role("region", name="incremental", exact=True)
    expect(table(incremental, "Rounds").locator(".state")).to_have_text(["no", "yes", "yes"])
    federated = page.get_by_role("region", name="federated", exact=True)
    expect(table(federated, "Sites")).to_contain_text(["edge-0", "edge-1"])
    expect(federated.get_by_role("img", name="accuracy by round")).to_be_visible()
    joint = page.get_by_role("region", name="joint-inference", exact=True)
    expect(joint).to_contain_text(re.compile(r"\d% .*cloud"))
    look("edge")


def test_a_job_is_submitted_suspended_resumed_and_deleted_by_keyboard(page, look, cluster):
    def press(name, within=page):
        """Tab until it has the focus."""
        target = within.get_by_role("button", name=name).or_(within.get_by_role("link", name=name))
        expect(target.last).to_be_enabled()
        for _ in range(60):
            if target.last.evaluate("target => target === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"{name} cannot be reached by keyboard")

    def stored(path):
        return cluster.kubectl("get", "trainjob", "hello", "-o", f"jsonpath={{{path}}}")

    press("Submit")
    editor = page.get_by_label("Manifest")
    manifest = editor.get_attribute("placeholder").replace(
        "print('hello')", "import signal; signal.pause()"
    )
    editor.fill(f"{manifest}\n    numNode: 1")
    expect(page.locator(".line.error")).to_have_attribute("data-line", "9")
    expect(page.locator(".line.error")).to_contain_text('unknown field "spec.trainer.numNode"')
    look("submit")
    editor.fill(manifest.replace("torch-distributed", "absent"))
    expect(page.locator(".line.error")).to_have_attribute("data-line", "6")
    editor.fill(manifest)
    expect(page.locator(".line.ok")).to_contain_text("TrainJob default/hello will be created")
    assert "hello" not in cluster.kubectl("get", "trainjobs")
    press("Submit")
    press("Open it")
    title, dialog = heading(page, "TrainJob hello").first, page.get_by_role("dialog")
    expect(title).to_contain_text("Running")
    press("Suspend")
    expect(dialog).to_be_visible()
    look("confirm")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    assert stored(".spec.suspend") != "true"
    for action, state in (("Suspend", "Suspended"), ("Resume", "Running")):
        press(action)
        press(action, dialog)
        expect(title).to_contain_text(state)
    press("Delete")
    press("Delete", dialog)
    expect(table(page, "Jobs").filter(has_text="tuning")).to_be_visible()
    expect(table(page, "Jobs").filter(has_text="hello")).to_have_count(0)
    assert "hello" not in cluster.kubectl("get", "trainjobs")


def test_a_million_lines_leave_the_page_usable(page, look, cluster):
    start(cluster, "torrent", "print('\\n'.join(f'line {n}' for n in range(10**6)))")
    open_job(page, "torrent", "Logs")
    page.get_by_label("From the start").check()
    expect(page.get_by_text(re.compile(r"1,000,00\d lines, ended"))).to_be_visible(timeout=200_000)
    lines = page.locator(".line")
    expect(lines.filter(has_text="line 999999")).to_be_in_viewport()
    assert lines.count() < 200
    look("torrent")
    page.get_by_role("region", name="Log").press("Home")
    expect(lines.filter(has_text="line 800010")).to_be_in_viewport()
    expect(page.get_by_label("Follow")).not_to_be_checked()
    page.get_by_label("Filter").fill("line 912345")
    expect(lines).to_have_count(1)


def test_the_page_and_its_log_go_on_after_the_api_server_was_away(page, look, cluster):
    start(cluster, "counter", "import time\nfor n in range(999): print('count', n); time.sleep(1)")
    open_job(page, "counter", "Logs")
    lines = page.locator(".line:not(.note)")
    expect(lines.first).to_contain_text("count 0")
    cluster.control_plane.stop_apiserver()
    try:
        expect(page.get_by_role("alert")).to_contain_text("The cluster cannot be read")
        expect(heading(page, "TrainJob counter")).to_be_visible()
        look("disconnected")
        seen = lines.count()
    finally:
        cluster.control_plane.start_apiserver()
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(lines.nth(seen + 1)).to_be_attached()
    counts = [int(each.split()[-1]) for each in lines.all_inner_texts()]
    assert counts == list(range(counts[0], counts[-1] + 1))
    cluster.kubectl("delete", "trainjob", "counter", "--wait=false")
    expect(heading(page, "There is no such job")).to_be_visible()
