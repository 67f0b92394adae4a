"""What a round of incremental learning takes in and gives out."""

from typing import Any, Literal, TypeAlias

from pydantic import Field

from trimtab.apis import Schema

Stage: TypeAlias = Literal["Train", "Eval", "Deploy"]
State: TypeAlias = Literal["Waiting", "Ready", "Starting", "Running", "Completed", "Failed"]


class ModelInfo(Schema):
    """A model's file or directory. `url` is a host path or a remote URL, never a container's."""

    url: str = ""
    format: str = ""
    metrics: dict[str, Any] | None = None
    device_soc_versions: list[str] | None = Field(default=None, alias="device_soc_versions")


class _Models(Schema):
    model: ModelInfo | None = None
    models: list[ModelInfo] = []

    @property
    def all_models(self) -> list[ModelInfo]:
        return [self.model] if self.model else self.models


class StageInput(_Models):
    """Eval and Deploy take two models: the new one, then the old."""

    data_url: str | None = Field(default=None, alias="dataURL")
    data_index_url: str | None = Field(default=None, alias="dataIndexURL")
    output_dir: str | None = None


class StageOutput(_Models):
    pass


class StageData(Schema):
    """The JSON in a stage condition's `data`."""

    input: StageInput | None = None
    output: StageOutput | None = None

    @property
    def input_model_urls(self) -> list[str]:
        return [each.url for each in self.input.all_models] if self.input else []

    @property
    def output_model_urls(self) -> list[str]:
        return [each.url for each in self.output.all_models] if self.output else []


class Position(Schema):
    """A place between two samples of a dataset file."""

    offset: int = Field(default=0, ge=0)
    samples: int = Field(default=0, ge=0)
    fingerprint: str = Field(default="", description="Tells whether the file is still the same.")


class Batch(Schema):
    """The samples that were new in one round, and how they were split."""

    start: Position
    end: Position
    train_prob: float = Field(gt=0, lt=1)
    training_samples: int = Field(ge=0)
