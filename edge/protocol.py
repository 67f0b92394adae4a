"""What the manager and an agent say to each other, as JSON over a TLS websocket.

The manager sends a node its whole assignment for an object, again whenever that changes, and a
withdrawal when it has none. The agent sends reports, and keeps each until it has a receipt. Only
one report about an object is under way at a time, which keeps them in order.
"""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from trimtab.apis import Schema
from trimtab.apis.edge.rounds import Batch, ModelInfo
from trimtab.apis.edge.triggers import Trigger
from trimtab.jobtools.storage import Credential

ROUTE = "/v1/agent"
# The audience of an agent's token. The API server accepts no token with this audience.
AUDIENCE = "trimtab.dev/edge"
# The name of the agents' account and DaemonSet.
AGENT = "trimtab-agent"
HEARTBEAT_SECONDS = 10
LARGEST_MESSAGE = 2**22
# Sedna uses 9100, but on many nodes the node exporter has that port.
WORKER_PORT = 7364
# The user of trimtab's image, and a group of each Job's worker, whatever its image.
WORKER_ID = 65532
# The agent's directory on each node. Workers mount `hot-update/<uid>` from it.
STATE_DIRECTORY = "/var/lib/trimtab"


class Owner(Schema):
    """The object that an assignment or a report is about."""

    api_version: str
    kind: str
    namespace: str = Field(pattern=r"^[a-z0-9-]{1,63}$")
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9.-]{0,252}$")
    uid: str = Field(pattern=r"^[0-9a-f-]{1,36}$")


class Location(Schema):
    url: str
    credential: Credential | None = None


class _Duty(Schema):
    id: str = ""
    """Set by the manager. A duty whose id changes is begun afresh."""


class CountSamples(_Duty):
    type: Literal["count"] = "count"
    dataset: Location
    format: str


class Swap(Schema):
    source: Location
    target: Location


class PrepareRound(_Duty):
    """Wait for the trigger, then write the samples that came after the batches in `trained`."""

    type: Literal["prepare"] = "prepare"
    dataset: Location
    format: str
    train_prob: float
    trigger: Trigger
    trained: list[Batch] = []
    train_data: Location
    eval_data: Location
    discard: list[Location] = []
    seeds: list[Swap] = []
    """Directories of earlier models, and where the training is to find its own copies."""
    outputs: list[str] = []
    """The directories that the training is to write to."""
    ledger: Location | None = None
    """For a folder: the file that lists its samples in the order in which they were found."""


class DeployModel(_Duty):
    """Wait for the trigger's window, and swap the models in if its condition holds."""

    type: Literal["deploy"] = "deploy"
    round: int
    trigger: Trigger
    new_metrics: dict[str, Any] = {}
    old_metrics: dict[str, Any] = {}
    swaps: list[Swap]


class RestoreModel(_Duty):
    type: Literal["restore"] = "restore"
    targets: list[Location]


class PublishModel(_Duty):
    """Offer a model to a server that reloads while it runs. Round 0 offers none."""

    type: Literal["publish"] = "publish"
    round: int
    model: Location


class FindFile(_Duty):
    type: Literal["find"] = "find"
    file: Location


class PrepareFolder(_Duty):
    """Let workers write in the directory at the host path `path`."""

    type: Literal["folder"] = "folder"
    path: str
    is_model: bool = False
    """`path` names an aggregator's result, so prepare its directory and that of its checkpoints."""


class KeepKnowledge(_Duty):
    """Answer Sedna's library for the knowledge in a lifelong job's `output`."""

    type: Literal["knowledge"] = "knowledge"
    output: Location
    round: int
    served_round: int
    writers: list[str] = []
    """The roles that may still change this round's knowledge."""


class Expire(_Duty):
    """Report a failure after `seconds`.

    The failure queues behind the reports of the node's workers, so unlike a timer in the manager
    it cannot overtake a report that an outage holds back.
    """

    type: Literal["expire"] = "expire"
    about: str
    seconds: float = 0


Duty: TypeAlias = (
    CountSamples
    | PrepareRound
    | DeployModel
    | RestoreModel
    | PublishModel
    | FindFile
    | PrepareFolder
    | KeepKnowledge
    | Expire
)


class Assignment(Schema):
    """All that one node does for one object."""

    duties: list[Annotated[Duty, Field(discriminator="type")]] = []
    workers: dict[str, str] = {}
    """The roles that may report here, each with the hash of its token."""


class Report(Schema):
    source: str = ""
    """A duty's id, or a worker's role."""
    worker: str = ""
    outcome: Literal["waiting", "running", "completed", "failed"]
    reason: str = Field(default="", pattern=r"^[A-Za-z]{0,64}$")
    message: str = ""
    models: list[ModelInfo] = []
    details: dict[str, Any] = {}


class Hello(Schema):
    held: list[Owner] = []
    """The objects that the agent knows of, so that it hears of deletions that it missed."""
    problem: str = Field(default="", max_length=1000)
    """Why the agent can do no work. The agent connects anew once it can work again."""


class Upward(Schema):
    """A report that the agent sends after its `Hello`. The receipt will name `number`."""

    number: int
    owner: Owner
    report: Report


class Downward(Schema):
    """The manager's message. With neither `assignment` nor `receipt`, it is a withdrawal."""

    owner: Owner
    assignment: Assignment | None = None
    receipt: int | None = None


def encode(message: Schema) -> str:
    return message.model_dump_json(exclude_none=True)
