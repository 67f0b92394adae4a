"""Where an aggregator writes. It is outside `federated` because the agent has no numpy."""

from trimtab.jobtools.storage import Place, urls

# The name of the directory of checkpoints, which lies beside the model's file.
CHECKPOINTS = "checkpoints"


def model_file(url: Place) -> Place:
    """The model's file at `url`. A new name with no extension is taken for a directory."""
    is_file = url.files() == [""] if url.exists() else "." in urls.name_of(url.url)
    return url if is_file else url / "model.safetensors"
