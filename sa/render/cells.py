"""Text of an exact width, for a screen."""

from sa.render.text import Named, Styled, method_label, safe, width_of

Row = list[str]  # pieces, each plain or Styled


def fit(text: str, width: int) -> str:
    """Safe to show, and padded or cut to this many columns."""
    text = safe(text).replace("\t", " ")
    if width_of(text) > width:
        text = text[: max(width - 1, 0)]
        while text and width_of(text) >= width:
            text = text[:-1]
        text += "…" * (width > 0)
    return text + " " * (width - width_of(text))


def clip(row: Row, width: int) -> Row:
    clipped = []
    for piece in row:
        text = fit(piece, min(width_of(piece), width))
        clipped.append(Styled(text, piece.style) if isinstance(piece, Styled) else text)
        width -= width_of(text)
    return clipped


def fit_name(method: Named, width: int) -> Row:
    """A method, without its package if that is what makes it fit, and then without parameters."""
    label = method_label(method)
    package = method.class_name[: method.class_name.rfind(".") + 1]
    name = f"{method.class_name}.{method.name}"
    package, name, parameters = package, name[len(package) :], label[len(name) :]
    if width_of(package + name) > width:
        package = ""
    rest = width - width_of(package + name)
    if rest < 2:
        return [Styled(safe(package), "dim"), fit(name, width - width_of(package))]
    return [Styled(safe(package), "dim"), safe(name), Styled(fit(parameters, rest), "dim")]


def rate(value: float, at_least: bool) -> str:
    """Three digits are all that a rate is good for."""
    if not value:
        return "-"
    scale, unit = next(
        (it for it in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= it[0]), (1, "")
    )
    digits = f"{value / scale:.{1 if unit or value < 1 else 0}f}"
    return f"{'≥' if at_least else ''}{digits}{unit}"
