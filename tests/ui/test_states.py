"""The page in Chromium, on an API server that is empty, forbidding, away or very full."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.features.support import install_features
from tests.training import train_job
from trimtab.controller import Client
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.testing import ControlPlane

pytestmark = pytest.mark.browser


def aside(function, *arguments):
    """Playwright keeps an event loop running in the test's own thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def create(plane, jobs):
    async def run():
        async with Client(plane.kubeconfig) as client:
            for start in range(0, len(jobs), 50):
                await asyncio.gather(*map(client.create, jobs[start : start + 50]))

    aside(asyncio.run, run())


def heading(page, name):
    return page.get_by_role("heading", name=name)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        aside(install_features, plane.kubeconfig)
        yield plane


def test_it_waits_for_a_server_then_for_trimtab_and_then_for_jobs(page, look, serve):
    with ControlPlane() as plane:
        plane.stop_apiserver()
        with serve(plane.kubeconfig) as link:
            page.goto(link)
            expect(page.get_by_role("alert")).to_contain_text("The cluster cannot be read")
            plane.start_apiserver()
            expect(heading(page, "trimtab is not installed")).to_be_visible()
            look("uninstalled")
            aside(install_features, plane.kubeconfig)
            expect(heading(page, "There are no jobs in any namespace")).to_be_visible()
            look("empty")
            create(plane, [train_job()])
            expect(page.get_by_role("row", name="job")).to_contain_text("no manager has looked")


def test_a_user_sees_what_their_rights_allow_and_is_told_of_the_rest(page, look, serve, plane):
    create(plane, [train_job("seen")])
    with serve(plane.kubeconfig_for("viewer")) as link:
        page.goto(link)
        expect(heading(page, "You may not list any jobs")).to_be_visible()
        look("forbidden")
        plane.kubectl("create", "role", "viewer", "--verb=list,watch", "--resource=trainjobs")
        plane.kubectl("create", "rolebinding", "viewer", "--role=viewer", "--user=viewer")
        expect(heading(page, re.compile("Jobs .* in default"))).to_be_visible()
        expect(page.get_by_text("You may not list")).to_contain_text("pods")
        page.get_by_role("link", name="seen").click()
        page.get_by_role("button", name="Events").click()
        expect(heading(page, "The events cannot be read")).to_be_visible()
        page.get_by_role("button", name="Delete").click()
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        expect(page.get_by_role("alert")).to_contain_text('User "viewer" cannot delete')
        look("refused")
    plane.kubectl("delete", "trainjob", "seen")


def test_each_start_needs_its_own_link(page, look, serve, plane):
    [port] = free_ports(1)
    with serve(plane.kubeconfig, "--port", port) as link:
        page.goto(link.partition("#")[0])
        expect(heading(page, "This page needs its link")).to_be_visible()
        look("locked")
        page.goto(link)
        expect(page.get_by_text("Live", exact=True)).to_be_visible()
        assert "token" not in page.url
    expect(page.get_by_role("alert")).to_contain_text("trimtab ui has stopped")
    with serve(plane.kubeconfig, "--port", port) as link:
        expect(heading(page, "This page needs its link")).to_be_visible()
        page.context.new_page().goto(link)
        expect(page.get_by_text("Live", exact=True)).to_be_visible()


def test_five_thousand_jobs_are_searched_sorted_and_paged(page, look, serve, plane):
    create(plane, [train_job(f"job-{number}") for number in range(5000)])
    with serve(plane.kubeconfig) as link:
        page.goto(link)
        rows = page.locator("tbody tr")
        expect(heading(page, "Jobs 5,000")).to_be_visible()
        expect(rows).to_have_count(100)
        page.get_by_role("button", name="Name", exact=True).click()
        page.get_by_role("button", name="Next").click()
        expect(rows.first).to_contain_text("job-100")
        page.get_by_role("searchbox").fill("job-499")
        expect(rows).to_have_count(11)
        plane.kubectl("delete", "trainjob", "job-4999")
        expect(rows).to_have_count(10)
        look("many")
