"""Files from the Hugging Face Hub."""

import contextlib
from pathlib import Path

from huggingface_hub import constants

from tokenloom.cache import cached
from tokenloom.errors import TokenloomError


class _Offline(Exception):
    pass


def find_file(repository: str, name: str) -> Path | None:
    """A file of the revision in the Hub's local cache, or else of the newest. None if there is no such file."""
    # The cache's layout is documented, and the client takes 0.2 s to import.
    folder = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    if not (branch := folder / "refs" / "main").is_file():
        return _download(repository, name, None)
    revision = branch.read_text().strip()
    path = folder / "snapshots" / revision / name
    if not path.is_file() and not (folder / ".no_exist" / revision / name).exists():
        # Mirrors give the client no way to remember that a file is absent, so that is remembered here.
        with contextlib.suppress(_Offline):
            if cached(
                "hub", (repository, revision, name), lambda: b"there" * bool(_download(repository, name, revision))
            ):
                return _download(repository, name, revision)
    return path if path.is_file() else None


def _download(repository: str, name: str, revision: str | None) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except (OSError, errors.HFValidationError) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if (
            response is not None
            and response.status_code == 404
            and not isinstance(error, errors.RepositoryNotFoundError)
        ):
            return None
        if revision and name != "tokenizer.json" and constants.HF_HUB_OFFLINE:
            raise _Offline from None
        cause = str(error.__cause__ or error).strip().splitlines()[0].rstrip(".")
        raise TokenloomError(
            f"{repository} is not a local path, and the Hugging Face Hub did not serve its {name} ({cause}). "
            "Check the name and the network. For a gated model run `hf auth login`; to use only what is "
            "cached, set HF_HUB_OFFLINE=1."
        ) from None
