"""The host's own config file. One fault in it stops the start, so no deny rule is ever lost."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from moothall.errors import Invalid, MoothallError
from moothall_hostd.policy import rules
from moothall_hostd.sandbox.choice import Mechanism
from moothall_hostd.sandbox.limits.settings import LimitSettings

CONFIG_NAME = "config.toml"
MAX_BYTES = 1 << 20


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        try:
            parse(text)
        except MoothallError as error:
            raise ValueError(error.message) from None
        return text

    return AfterValidator(check)


_AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
_Rule = Annotated[str, _checked_by(rules.parse)]


class ConfigFile(BaseModel):
    """The rules and settings in the host's `config.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1, 2] = 2
    mode: Annotated[Literal["ask", "edits", "auto", "plan"], _AnyCase] = "ask"
    allow: tuple[_Rule, ...] = ()
    deny: tuple[_Rule, ...] = ()
    protect: tuple[Annotated[str, _checked_by(rules.Glob.parse)], ...] = ()
    sandbox: Annotated[Literal["tainted", "always"], _AnyCase] = "tainted"
    sandbox_with: Annotated[Mechanism, _AnyCase] = "auto"
    sandbox_read: tuple[Path, ...] = ()
    check: str = ""
    limits: LimitSettings = LimitSettings()


def read_config(home: Path, given: Path | None, workspace: Path | None) -> ConfigFile:
    path = (given or home / CONFIG_NAME).expanduser().absolute()
    if not given and not os.path.lexists(path):
        return ConfigFile()
    ways = (path, *Path(os.path.normpath(path)).parents)
    if workspace and any(way.resolve().is_relative_to(workspace.resolve()) for way in ways):
        raise Invalid(f"{path} is in the workspace, where the agent could change it. Move it out.")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise Invalid(f"{path} is over {MAX_BYTES >> 20} MiB. Is it the right file?")
        return ConfigFile.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8, at byte {error.start}. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"{path} is not TOML: {error}.") from None
    except ValidationError as error:
        raise Invalid(f"{path}, {_explained(error)}") from None


def _explained(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ", ".join(f"entry {x + 1}" if isinstance(x, int) else repr(x) for x in first["loc"])
    table = LimitSettings if first["loc"][0] == "limits" else ConfigFile
    known = ", ".join(table.model_fields)
    problem = {
        "extra_forbidden": f"There is no such setting. There are: {known}",
        "tuple_type": "It must be a list, in square brackets",
        "model_type": "It must be a table, under the heading [limits]",
    }.get(first["type"], first["msg"].removeprefix("Value error, "))
    if table is LimitSettings and first["loc"][1:] and first["loc"][1] in ConfigFile.model_fields:
        problem = "Move it above the heading [limits], which takes every key after it"
    return f"{place}: {problem.rstrip('.')}."
