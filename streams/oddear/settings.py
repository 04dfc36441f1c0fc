"""What every group of settings has in common."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from oddear.errors import OddearError


class Settings(BaseModel):
    """Each field is a flag, an `ODDEAR_*` variable and a TOML key; its docstring is the help."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    @classmethod
    def pick(cls, values: Mapping[str, Any], spell: Callable[[str], str] = str) -> Self:
        """From those of the values that are its own."""
        try:
            return cls(**{name: values[name] for name in cls.model_fields if name in values})
        except ValidationError as error:
            problem = error.errors()[0]
            name = "".join(f"{spell(str(name))}: " for name in problem["loc"][:1])
            raise OddearError(name + problem["msg"].removeprefix("Value error, ")) from None


def refuse_unknown(
    names: Iterable[str], known: Collection[str], spell: Callable[[str], str] = str, where: str = ""
) -> None:
    for name in names:
        if name not in known:
            nearest = spell(get_close_matches(name, known, n=1, cutoff=0)[0])
            raise OddearError(f"unknown setting {spell(name)}{where}; did you mean {nearest}?")
