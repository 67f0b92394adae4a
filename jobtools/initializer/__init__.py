"""Downloads a TrainJob's dataset or model, as the variables of Kubeflow's initializers say."""

from collections.abc import Mapping
from pathlib import Path

from trimtab.jobtools.initializer import hub, s3
from trimtab.jobtools.initializer.request import Hopeless, Request, What

__all__ = ["Hopeless", "download"]


def download(what: What, directory: Path, environment: Mapping[str, str]) -> str:
    """Returns what to tell the user. Raises `Hopeless`, or `OSError` if a retry may help."""
    # A Secret made from a file often ends in a line break.
    settings = {name: value.strip() for name, value in environment.items() if value.strip()}
    if not (uri := settings.get("STORAGE_URI")):
        return f"the job names no {what}, so there is nothing to download"
    scheme, _, location = uri.partition("://")
    sources = {"hf": hub.download, "s3": s3.download}
    if scheme not in sources or not location.strip("/"):
        raise Hopeless("STORAGE_URI must be hf://OWNER/NAME or s3://BUCKET/PATH")
    try:
        count = sources[scheme](Request(what, location.strip("/"), directory, settings))
    except ImportError as error:
        needs = "trimtab's full image, not the slim one, or the extra trimtab[initializers]"
        raise Hopeless(f"{scheme}:// needs {needs}: {error}") from None
    if not count:
        raise Hopeless(f"{uri} has no file that the patterns let through")
    return f"downloaded {count} files from {uri} to {directory}"
