"""Downloads from the Hugging Face Hub, or from the mirror in `HF_ENDPOINT`."""

import os
from tempfile import TemporaryDirectory

from trimtab.jobtools.initializer.request import Hopeless, Request

# A repository often has the same weights in several formats.
_MODEL_FILES = ["*.json", "*.safetensors", "*.model", "*.txt", "*.jinja"]


def download(request: Request) -> int:
    """Download with the client's caches in the target, the only folder sure to be writable.

    The client reads the cache variables when it is imported. Variables that the user set stay.
    """
    names = [] if "HF_HOME" in os.environ else ["HF_HUB_CACHE", "HF_XET_CACHE"]
    names = [name for name in names if name not in os.environ]
    request.directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(
        prefix=".caches-", dir=request.directory, ignore_cleanup_errors=True
    ) as caches:
        os.environ.update(dict.fromkeys(names, caches))
        try:
            return _download(request)
        finally:
            for name in names:
                del os.environ[name]


def _download(request: Request) -> int:
    from huggingface_hub import HfApi, errors, snapshot_download
    from huggingface_hub.utils import filter_repo_objects  # type: ignore[attr-defined]

    # What follows the name says where in the repository torchtune finds the data.
    repository, _, revision = "/".join(request.location.split("/")[:2]).partition("@")
    uri, token = f"hf://{repository}", request.settings.get("ACCESS_TOKEN")
    allowed = request.patterns("ALLOW_PATTERNS") or (_MODEL_FILES * (request.what == "model"))
    try:
        # By itself, `snapshot_download` takes a failure to connect for success if files are there.
        api = HfApi(token=token)
        found = api.repo_info(repository, repo_type=request.what, revision=revision or None)
        names = [each.rfilename for each in getattr(found, "siblings", None) or ()]
        allow, ignore = allowed or None, request.patterns("IGNORE_PATTERNS")
        snapshot_download(
            repository,
            repo_type=request.what,
            revision=revision or None,
            token=token,
            local_dir=request.directory,
            allow_patterns=allow,
            ignore_patterns=ignore,
        )
    except errors.GatedRepoError:
        raise Hopeless(f"{uri} is gated: accept its terms, and set ACCESS_TOKEN") from None
    except errors.RepositoryNotFoundError:
        raise Hopeless(f"{uri} is no {request.what}, or needs another ACCESS_TOKEN") from None
    except errors.RevisionNotFoundError:
        raise Hopeless(f"{uri} has no revision {revision}") from None
    except errors.HFValidationError as error:
        raise Hopeless(str(error)) from None
    except Exception as error:  # its HTTP client, and so the errors' base, depends on its version
        raise OSError(f"{uri}: {error}") from None
    wanted = list(filter_repo_objects(names, allow_patterns=allow, ignore_patterns=ignore))
    if missing := [name for name in wanted if not (request.directory / name).is_file()]:
        raise OSError(f"{uri}: {missing[0]} did not arrive")
    return len(wanted)
