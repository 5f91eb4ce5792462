"""How full something is, in a table's cell."""

from rich.text import Text

_BAR_WIDTH = 8


def fill_cell(fill: float | None, *, has_bar: bool = True) -> Text:
    if fill is None:
        return Text()
    bar = ("#" * round(fill * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
    return Text(f"{bar}{fill:5.0%}" if has_bar else f"{fill:4.0%}", "yellow" if fill > 0.8 else "")
