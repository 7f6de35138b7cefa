"""The options by which a command's tasks are sent to Ray."""

from typing import Annotated, Literal

from tokenloom.cli.terminal import option

Executor = Annotated[Literal["local", "ray"], option("Running", "local for threads, or ray.", metavar="NAME")]
RayAddress = Annotated[
    str | None,
    option("Running", "A Ray cluster's HOST:PORT, or auto.", metavar="ADDRESS", show_default="a local instance"),
]
