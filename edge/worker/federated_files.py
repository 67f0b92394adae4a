"""Where an aggregator writes. The agent needs to know too, and has no numpy."""

from trimtab.jobtools.storage import Place, urls

# Beside the model's file.
CHECKPOINTS = "checkpoints"


def model_file(url: Place) -> Place:
    """Where nothing is yet, a name with no extension is taken for a directory's."""
    is_file = url.files() == [""] if url.exists() else "." in urls.name_of(url.url)
    return url if is_file else url / "model.safetensors"
