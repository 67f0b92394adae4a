"""Serves a Website's pages with nginx: several children, a condition, pruning and scaling.

Its pods need a cluster that runs images. On trimtab's local one they keep failing.
"""

from pydantic import Field

from trimtab.apis import (
    Column,
    Condition,
    LabelSelector,
    ObjectMeta,
    Resource,
    Rule,
    ScalePaths,
    Schema,
)
from trimtab.apis.apps.v1 import Deployment, DeploymentSpec
from trimtab.apis.core import v1 as core
from trimtab.controller import Context, Controller, Manager


class WebsiteSpec(Schema):
    html: str = Field(max_length=100_000)
    replicas: int = Field(default=1, ge=0)
    port: int | None = Field(default=None, ge=1, le=65535, description="With none, no Service.")


class WebsiteStatus(Schema):
    replicas: int = 0
    conditions: list[Condition] = []


class Website(
    Resource,
    group="example.com",
    version="v1",
    short_names=["site"],
    scale=ScalePaths(),
    columns=[Column("Ready", ".status.conditions[?(@.type=='Ready')].status")],
    rules=[
        Rule(
            "self.metadata.name.matches('^[a-z][-a-z0-9]{0,62}$')",
            message="the name must suit a Service: a letter first, no dots, up to 63 characters",
        )
    ],
):
    spec: WebsiteSpec
    status: WebsiteStatus | None = None


async def reconcile(site: Website, ctx: Context) -> None:
    pages = {"index.html": site.spec.html}
    await ctx.apply(core.ConfigMap(metadata=ObjectMeta(name=site.name), data=pages))
    live = await ctx.apply(deployment(site))
    if site.spec.port:
        await ctx.apply(service(site, site.spec.port))
    await ctx.prune()

    ready = (live.status and live.status.ready_replicas) or 0
    site.status = site.status or WebsiteStatus()
    site.status.replicas = ready
    is_ready = ready == site.spec.replicas
    message = f"{ready} of {site.spec.replicas} replicas are ready"
    site.set_condition("Ready", is_ready, "Serving" if is_ready else "Waiting", message)


def labels(site: Website) -> dict[str, str]:
    return {"example.com/website": site.name}


def deployment(site: Website) -> Deployment:
    mount = core.VolumeMount(name="pages", mount_path="/usr/share/nginx/html")
    pod = core.PodSpec(
        containers=[core.Container(name="nginx", image="nginx:1.29", volume_mounts=[mount])],
        volumes=[core.Volume(name="pages", config_map=core.ConfigMapVolumeSource(name=site.name))],
    )
    spec = DeploymentSpec(
        replicas=site.spec.replicas,
        selector=LabelSelector(match_labels=labels(site)),
        template=core.PodTemplateSpec(metadata=ObjectMeta(labels=labels(site)), spec=pod),
    )
    return Deployment(metadata=ObjectMeta(name=site.name), spec=spec)


def service(site: Website, port: int) -> core.Service:
    ports = [core.ServicePort(port=port, target_port=80)]
    spec = core.ServiceSpec(selector=labels(site), ports=ports)
    return core.Service(metadata=ObjectMeta(name=site.name), spec=spec)


websites = Controller(Website, reconcile, owns=[core.ConfigMap, Deployment, core.Service])

if __name__ == "__main__":
    Manager(websites).main()
