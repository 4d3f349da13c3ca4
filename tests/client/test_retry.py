import pytest

from billet._transport.retry import retry


def failing(*errors):
    left = list(errors)

    async def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


@pytest.mark.parametrize(
    ("options", "pauses_ms"),
    [
        ({}, [1, 1, 1, 1]),
        ({"longest_pause_s": 0.005}, [1, 2, 4, 5]),
        ({"longest_pause_s": 0.005, "reset_after_s": -1}, [1, 1, 1, 1]),
    ],
)
async def test_the_pause_doubles_up_to_its_limit_unless_it_is_reset(options, pauses_ms):
    failures, attempt = [], failing(*[OSError()] * 4)
    assert await retry(attempt, OSError, failures.append, pause_s=0.001, **options) == "done"
    assert [round(failure.pause_s * 1000) for failure in failures] == pauses_ms


async def test_another_error_is_not_retried():
    with pytest.raises(KeyError):
        await retry(failing(OSError(), KeyError()), OSError, pause_s=0)


async def test_the_caller_gives_up_by_raising():
    def give_up_at_the_second(failure):
        if str(failure.error) == "second":
            raise failure.error

    attempt = failing(OSError("first"), OSError("second"))
    with pytest.raises(OSError, match="second"):
        await retry(attempt, OSError, give_up_at_the_second, pause_s=0)
