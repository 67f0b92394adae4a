"""The base of LifelongLearningJob, which only `trimtab.apis.sedna` has."""

from pydantic import Field

from trimtab.apis import Column, Resource, Rule, Schema
from trimtab.apis.edge.v1alpha1 import (
    INCREMENTAL_COLUMNS,
    IncrementalDataset,
    IncrementalLearningJobStatus,
    TrainSpec,
    Worker,
)

_STAYS = Rule(
    "self.outputDir == oldSelf.outputDir",
    message="outputDir holds the knowledge, and cannot change",
)


class LifelongLearningJobSpec(Schema, rules=[_STAYS]):
    dataset: IncrementalDataset
    output_dir: str = Field(min_length=1, max_length=2048)
    credential_name: str | None = Field(default=None, description="For outputDir.")
    train_spec: TrainSpec
    eval_spec: Worker
    deploy_spec: Worker


class AIModel(Schema):
    """The model of one task."""

    model_id: str = Field(alias="modelID", description="The task's name.")
    average_precision: float | None = Field(default=None, description="Its latest score.")
    number_of_train_samples: int | None = None
    round: int | None = Field(default=None, description="The one that trained it.")
    message: str | None = Field(default=None, description="What the latest evaluation decided.")


class AIModels(Schema):
    number_of_ai_models: int = Field(default=0, alias="numberOfAIModels")
    list_of_ai_models: list[AIModel] = Field(default=[], alias="listOfAIModels")


class AIClasses(Schema):
    number_of_ai_classes: int = Field(default=0, alias="numberOfAIClasses")
    list_of_ai_classes: list[str] = Field(
        default=[], alias="listOfAIClasses", description="Those that the eval worker names."
    )


class Samples(Schema):
    number_of_labeled_unseen_sample: int = Field(default=0, description="Of all the models.")
    number_of_unseen_sample: int = Field(default=0, description="Always 0, as in Sedna.")


class KnowledgeBase(Schema):
    ai_models: AIModels = Field(default_factory=AIModels, alias="AIModels")
    ai_classes: AIClasses = Field(default_factory=AIClasses, alias="AIClasses")
    samples: Samples = Field(default_factory=Samples)


class LifelongLearningJobStatus(IncrementalLearningJobStatus):
    knowledge_base: KnowledgeBase | None = Field(default=None, description="As last evaluated.")
    trained_round: int = Field(default=0, description="The latest whose training succeeded.")
    evaluated_round: int = Field(default=0, description="The latest whose evaluation succeeded.")


class LifelongLearningJob(Resource):
    """Keeps a model for each task, and learns new tasks without losing the old."""

    spec: LifelongLearningJobSpec
    status: LifelongLearningJobStatus | None = None

    @property
    def is_finished(self) -> bool:
        """Always false, because every round, even a failed one, leads to another."""
        return False


LIFELONG_COLUMNS = (
    Column("Tasks", ".status.knowledgeBase.AIModels.numberOfAIModels", type="integer"),
    *INCREMENTAL_COLUMNS,
)
