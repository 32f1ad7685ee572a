"""Reading again until steady."""

from types import SimpleNamespace

import pytest

import sa
from sa.errors import Damaged, PauseBroken, incomplete
from sa.target.steady import until_steady


def outcome(script, is_running=True, is_paused=False, **options):
    """Each attempt gives a notice with its number, and then returns or raises its step."""
    steps = enumerate(script)

    def read():
        number, step = next(steps)
        incomplete(str(number))
        if isinstance(step, type):
            raise step("it moved")
        return step

    target = SimpleNamespace(is_running=is_running, is_paused=is_paused)
    with sa.collect_notices() as notices:
        result = until_steady(target, read, "good".__eq__, **options)
    return result, [str(each) for each in notices]


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ([Damaged, "bad", "good"], {}, ("good", ["2"])),
        (["bad", "bad", "worse", "good"], {}, ("worse", ["2"])),
        (["bad", "good"], {"is_running": False}, ("bad", ["0"])),
        ([PauseBroken, PauseBroken, "good"], {"attempts": 1, "is_running": False}, ("good", ["2"])),
        (["bad", Damaged], {"attempts": 2, "otherwise": lambda: "other"}, ("other", [])),
    ],
)
def test_the_answer_comes_with_its_own_notices_only(script, options, expected):
    assert outcome(script, **options) == expected


@pytest.mark.parametrize(
    ("script", "options"),
    [(["bad", "bad", Damaged], {}), ([PauseBroken] * 5, {}), ([PauseBroken], {"is_paused": True})],
)
def test_the_last_error_is_raised(script, options):
    with pytest.raises(script[-1]):
        outcome(script, **options)
