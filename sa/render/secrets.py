"""What a command says about the secrets in a file that it wrote."""

from collections.abc import Sequence

from sa.render.text import Styled


def secrets_line(has_secrets: bool, left_out: Sequence[str]) -> Styled:
    if has_secrets:
        return Styled("Nothing is masked, so it may hold passwords.", "yellow")
    if not left_out:
        return Styled("Nothing in it had to be masked.", "dim")
    return Styled(f"Left out or masked: {', '.join(left_out)}. --secrets keeps them.", "dim")
