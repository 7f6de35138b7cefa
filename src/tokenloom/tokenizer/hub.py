"""Files from the Hugging Face Hub."""

import contextlib
from pathlib import Path

from huggingface_hub import constants

from tokenloom.errors import TokenloomError


def find_file(repository: str, name: str) -> Path | None:
    """A file of the revision in the local cache, or else of the newest. None if there is no such file."""
    # The cache's layout is documented, and the client takes 0.2 s to import.
    folder = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    revision = None
    with contextlib.suppress(OSError):
        revision = (folder / "refs" / "main").read_text().strip()
        if (path := folder / "snapshots" / revision / name).is_file():
            return path
        if (folder / ".no_exist" / revision / name).exists():
            return None

    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, errors.HFValidationError) as error:
        if revision and name != "tokenizer.json" and isinstance(error, errors.LocalEntryNotFoundError):
            return None  # offline, with a cache that another program filled
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise TokenloomError(
            f"{repository} is not a local path, and the Hugging Face Hub did not serve it ({cause}). "
            "Check the name and the network, and for a gated model run `hf auth login`."
        ) from None
