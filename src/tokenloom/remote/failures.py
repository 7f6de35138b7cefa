"""Which of a store's errors pass, and how the others are told without giving away a credential."""

import errno
import os
import re
from collections.abc import Callable
from typing import TypeVar

from tokenloom.errors import StorageError, TokenloomError

Result = TypeVar("Result")

# On top of the client's own retries. The waits are random, and double up to half a minute.
ATTEMPTS, FIRST_WAIT, PATIENCE_SECONDS = 7, 0.5, 300

_LASTING_ERRNOS = {errno.EINVAL, errno.EFBIG, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EISDIR, errno.ENOTDIR}
_SECRET_NAME = re.compile("SECRET|TOKEN(?!LOOM|IZER)|PASSW|CREDENTIAL|KEY|CONNECTION_STRING", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s]+(?=@)|(?<=\?)[^\s'\"]*=[^\s'\"]*|(?:(?<=Credential=)|(?<=Signature=)|(?<=Bearer ))[^\s,'\"]+"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bhf_\w{30,}"
)


def redact(text: str) -> str:
    """Blank out what looks like a credential, and those that the environment and fsspec's settings hold."""
    from fsspec.config import conf

    def secrets(settings: object) -> list[str]:
        items = settings.items() if isinstance(settings, dict) else ()
        named = [value for name, value in items if isinstance(value, str) and _SECRET_NAME.search(name)]
        return named + [secret for _, value in items for secret in secrets(value)]

    for secret in sorted(secrets(dict(os.environ)) + secrets(conf), key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= 6 else text
    return _SECRET_TEXT.sub("***", text)


def refuse_credentials(address: str) -> None:
    """Addresses are recorded in manifests and shown in messages, so none may hold a secret."""
    web = address.lower().startswith(("http://", "https://"))
    # A bare name before the @ is Azure's container, or an SSH user. A secret key may hold a slash.
    login = re.match(r"[^:]+://[^/]*@" if web else r"[^:]+://[^/:]*:(?!\d+/)[^@]*@", address)
    if login or re.search(r"\?" if web else r"\?[\w-]+=", address):
        raise TokenloomError(
            f"An address that starts with {address.partition('://')[0]}:// holds a login or a query, which would be "
            "recorded with it. Give credentials through the environment or fsspec's configuration instead."
        )


def _passes(error: BaseException) -> bool:
    status = getattr(getattr(error, "response", error), "status_code", None) or getattr(error, "status", None)
    if isinstance(status := status or getattr(error, "code", None), int) and status >= 400:
        return status >= 500 or status in (408, 429)
    if isinstance(error, OSError):
        return not isinstance(error, FileNotFoundError | PermissionError) and error.errno not in _LASTING_ERRNOS
    lasting = ValueError | TypeError | LookupError | NotImplementedError | ImportError | MemoryError
    return isinstance(error, Exception) and not isinstance(error, lasting) and "Credential" not in type(error).__name__


def insist(verb: str, address: str, request: Callable[[], Result]) -> Result:
    """Make a request that is safe to repeat, until it succeeds or clearly will not."""
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_passes),
        wait=tenacity.wait_random_exponential(FIRST_WAIT, 30),
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_after_delay(PATIENCE_SECONDS),
        reraise=True,
    )
    try:
        return retrying(request)
    except MemoryError:
        raise
    except Exception as error:
        cause = redact(" ".join(str(error).split()).rstrip(".") or type(error).__name__)
        if isinstance(error, FileNotFoundError) and verb != "written":
            failure: Exception = FileNotFoundError(errno.ENOENT, "No such object", address)
        elif _passes(error):
            cause = f"it could not be {verb} in {retrying.statistics['attempt_number']} attempts ({cause})"
            failure = StorageError(address, None, cause, "Run the same command again once the store answers.")
        else:
            remedy = "Check the address, the credentials and their permissions."
            failure = StorageError(address, None, f"it cannot be {verb} ({cause})", remedy)
    # Raised out here, so that no traceback shows the client's own words.
    raise failure
