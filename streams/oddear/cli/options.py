"""Fills settings from flags, `ODDEAR_*` variables and a TOML file, in that order."""

import functools
import os
import tomllib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from oddear.errors import OddearError
from oddear.settings import Settings, refuse_unknown

type Command = Callable[..., None]

_PREFIX = "ODDEAR_"
_SETTINGS_MODULES = ["detect", "embed", "forward", "kafka", "pipeline", "review", "sources"]


def with_settings(**models: type[Settings]) -> Callable[[Command], Command]:
    """Gives a command a flag per field, and passes it each filled model by its keyword."""
    fields = {name: f for model in models.values() for name, f in model.model_fields.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*, config: Path | None, **arguments: Any) -> None:
            flags = {name: value for name in fields if (value := arguments.pop(name)) is not None}
            in_file, variables = _from_file(config), _from_environment()
            values = in_file | variables | flags

            def as_given(name: str) -> str:
                if name in flags or name not in values:
                    return _flag(name)
                return _variable(name) if name in variables else f"{name} in {config}"

            command(
                **arguments, **{key: model.pick(values, as_given) for key, model in models.items()}
            )

        decorated: Command = click.option(
            "--config",
            envvar=f"{_PREFIX}CONFIG",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="A TOML file of settings.",
        )(run)
        for name, field in reversed(fields.items()):
            decorated = _option(name, field)(decorated)
        return decorated

    return decorate


def all_settings() -> dict[str, FieldInfo]:
    """Every command's settings, since one file or environment may serve them all."""
    modules = (import_module(f"oddear.{package}.settings") for package in _SETTINGS_MODULES)
    return {
        name: field
        for module in modules
        for model in vars(module).values()
        if isinstance(model, type) and issubclass(model, Settings)
        for name, field in model.model_fields.items()
    }


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _variable(name: str) -> str:
    return _PREFIX + name.upper()


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag, text = name.replace("_", "-"), " ".join((field.description or "").split())
    if field.annotation in (bool, bool | None):
        return click.option(f"--{flag}/--no-{flag}", default=None, help=text)
    if (default := field.get_default(call_default_factory=True)) is not None:
        text += f"  [default: {default}]"
    kinds = get_args(field.annotation) or (field.annotation,)
    if get_origin(field.annotation) is Literal:
        metavar = f"[{'|'.join(kinds)}]"
    else:
        metavar = "N" if {int, float} & set(kinds) else "PATH" if Path in kinds else "TEXT"
    return click.option(f"--{flag}", metavar=metavar, help=text)


def _from_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise OddearError(f"{path} is not valid TOML in UTF-8: {error}") from error
    for key, value in table.items():
        if isinstance(value, dict):
            raise OddearError(f"{path}: settings have no sections; remove the heading [{key}]")
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    refuse_unknown(values, all_settings(), where=f" in {path}")
    return values


def _from_environment() -> dict[str, str]:
    values = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and name != f"{_PREFIX}CONFIG" and value
    }
    if values:
        refuse_unknown(values, all_settings(), _variable)
    return values
