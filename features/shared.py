"""What the features of one manager have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from trimtab.controller.addresses import is_on
from trimtab.controller.manager.settings import Part
from trimtab.features.edge.settings import EdgeSettings
from trimtab.plugins.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from trimtab.features.edge.nodes.hub import Hub

# Of the manager's Deployment, Lease, account and webhook configurations.
MANAGER = "trimtab"
FULL_IMAGE = "trimtab's full image, not the slim one"


@dataclass(frozen=True, kw_only=True)
class Shared:
    """Each feature's factory is given the same one. Only `namespaces` is public."""

    namespaces: Sequence[str] = ()
    """Where the manager works. None means everywhere."""
    edge: EdgeSettings = field(default_factory=EdgeSettings)
    tasks: TaskSettings = field(default_factory=TaskSettings)
    trial_kinds: Sequence[str] = ()
    """What Trials may make, as `Kind.version.group`. With none, the kinds that have a provider."""
    trainjob_progress: bool = False
    """Whether TrainJobs' pods may report their progress."""
    stock_runtimes: bool = False
    """Whether the manager keeps the stock runtimes in the cluster."""

    @property
    def image(self) -> str:
        """The one that has trimtab in it."""
        return self.edge.image

    @cached_property
    def hub(self) -> "Hub":
        """The way to the nodes' agents. The manager listens for them only if a feature uses it."""
        from trimtab.features.edge.nodes.hub import Hub

        return Hub(self.namespaces, self.edge)

    @property
    def uses_agents(self) -> bool:
        return "hub" in vars(self)

    def services(self) -> list[Part]:
        """Ask after the factories have run."""
        if not (self.uses_agents and is_on(self.edge.agent_address)):
            return []
        from trimtab.features.edge.nodes.gateway import Gateway

        return [Gateway(self.hub, self.edge).serve]
