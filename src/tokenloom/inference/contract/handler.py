"""A user's own `model_fn`, `input_fn`, `predict_fn` and `output_fn`, called as SageMaker's containers call them."""

import ast
import contextlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tokenloom.errors import TokenloomError
from tokenloom.inference.contract.bodies import Refusal
from tokenloom.inference.models.files import ModelFiles

USUAL_NAME, NO_HANDLER = "inference.py", "none"
_STEPS = ("input_fn", "predict_fn", "output_fn")


def find_handler(files: ModelFiles, name: str | os.PathLike[str] | None) -> Path | None:
    """The script that was asked for: a path, or else a file of the model or of its `code` folder. None runs unasked."""
    if name is None and files.is_local and files.find(f"code/{USUAL_NAME}"):
        raise TokenloomError(
            f"{files.name} holds a handler, code/{USUAL_NAME}. If you trust it, pass --handler code/{USUAL_NAME}. "
            f"To run the model without it, pass --handler {NO_HANDLER}."
        )
    if name is None or name == NO_HANDLER:
        return None
    inside = [files.folder / name, files.folder / "code" / name] if files.is_local else []
    for path in (Path(name).expanduser(), *inside):
        if path.is_file():
            return path.absolute()
    raise TokenloomError(f"There is no handler {name}, here or in {files.name}. Give the path of a Python file.")


def own_modules(script: Path) -> dict[str, list[Path]]:
    """The files of a script, and of each module or package beside it that it imports, directly or not."""
    found, waiting = {script.stem: [script]}, [script]
    while waiting:
        for name in _imported_by(waiting.pop()):
            paths = sorted([*script.parent.glob(f"{name}.py"), *script.parent.glob(f"{name}/**/*.py")])
            if paths and name not in found:
                found[name] = paths
                waiting += paths
    return found


def _imported_by(path: Path) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return [name.partition(".")[0] for name in names]


def _forget_namesakes(script: Path) -> None:
    """A container starts afresh. Here, an earlier handler's `utils` would be taken for this one's."""
    names = own_modules(script).keys() - sys.stdlib_module_names - {"tokenloom", "__main__"}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names and "site-packages" not in str(getattr(module, "__file__", "")):
            del sys.modules[name]
    importlib.invalidate_caches()


class Handler:
    def __init__(self, path: Path, model_folder: Path) -> None:
        self._path = path
        self._context = SimpleNamespace(system_properties={"model_dir": str(model_folder), "gpu_id": None})
        # Its own modules lie beside it. It gets a name of its own, since every handler is called `inference`.
        sys.path.insert(0, str(path.parent))
        _forget_namesakes(path)
        spec = importlib.util.spec_from_file_location(f"tokenloom_handler_{id(self):x}", path)
        if spec is None or spec.loader is None:
            raise TokenloomError(f"The handler {path} is not a Python file. Give one that ends in .py.")
        self._module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(self._module)
        except (Exception, SystemExit) as error:
            raise self._failure(500, "Importing it", error) from error
        if self.has("transform_fn") and any(map(self.has, _STEPS)):
            raise TokenloomError(f"{path} defines transform_fn, which replaces {', '.join(_STEPS)}. Keep one kind.")
        if not any(map(self.has, ("model_fn", "transform_fn", *_STEPS))):
            raise TokenloomError(f"{path} is not a handler. Define model_fn, or any of {', '.join(_STEPS)}.")

    def has(self, name: str) -> bool:
        return callable(getattr(self._module, name, None))

    def call(self, name: str, *arguments: Any) -> Any:
        """A function with one parameter more gets the context. If `input_fn` fails, the body is to blame."""
        function = getattr(self._module, name)
        extra = list(inspect.signature(function).parameters.values())[len(arguments) :]
        wants_context = len(extra) == 1 and _is_context(extra[0])
        try:
            return function(*arguments, *[self._context] * wants_context)
        except (Exception, SystemExit) as error:
            raise self._failure(400 if name == "input_fn" else 500, name, error) from error

    def _failure(self, status: int, step: str, error: BaseException) -> Refusal:
        frames = inspect.getinnerframes(error.__traceback__, 0) if error.__traceback__ else []
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(self._path)]
        return Refusal(status, f"{self._path.name}{''.join(lines[-1:])}: {step} raised {type(error).__name__}: {error}")


def _is_context(parameter: inspect.Parameter) -> bool:
    is_positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    return is_positional and (parameter.name in ("context", "ctx") or parameter.default is parameter.empty)
