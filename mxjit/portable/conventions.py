"""What the user says about a file, and what an earlier file settled."""

from dataclasses import dataclass, field

# As `sep`, a space stands for any run of spaces and tabs.
SPACES = " "


@dataclass(frozen=True)
class ReadOptions:
    """The keys of `read={…}`. None leaves a matter to be worked out from the file."""

    sep: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header: bool | None = None
    names: tuple[str, ...] = ()
    skip: int | None = None
    footer: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    case: str | None = None
    pad: bool = False
    memory: int | None = None


@dataclass(frozen=True)
class Conventions:
    """How the training file was read. A later file falls back on these where it gives no evidence of its own."""

    headers: list[str]
    headerless: bool = False
    # Headers that a later file may lack.
    targets: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    # Columns whose cells are compared as text, so that `007` stays `007`.
    categories: list[str] = field(default_factory=list)
    # The `encoding` option, and the file's own header for each column that the `names` option renamed.
    encoding: str | None = None
    renamed: list[str] = field(default_factory=list)
    decimal: str | None = None
    # By header: the order of day and month, and the unit written in the cells.
    dates: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    # The `case` option. The first release stored none, and ignored case.
    case: str | None = None
    # The labels of each column that the formula compares with one.
    levels: dict[str, list[str | int | float]] | None = None

    @property
    def label_case(self) -> str:
        return self.case or "ignore"


def how_to(key: str, value: str) -> str:
    """An option as it is written on the command line and in Python."""
    return f'--read {key}={value} (in Python, read={{"{key}": "{value}"}})'
