"""The time that `history --since` and `--until` select."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from olm_gc.model.errors import InputError
from olm_gc.model.settings import parse_duration


class Period(NamedTuple):
    """Both ends are included. None leaves that end open."""

    start: datetime | None = None
    end: datetime | None = None

    def has_ended_by(self, moment: datetime) -> bool:
        return self.end is not None and moment > self.end

    def includes(self, moment: datetime) -> bool:
        return not self.has_ended_by(moment) and (self.start is None or moment >= self.start)


def parse_period(since: str | None, until: str | None, now: datetime) -> Period:
    """A date stands for the whole of that day, in UTC."""
    start = None if since is None else _moment("--since", since, now, time.min)
    end = None if until is None else _moment("--until", until, now, time.max)
    if start and end and start > end:
        raise InputError(f"--since {since} is later than --until {until}; swap them")
    return Period(start, end)


def _moment(flag: str, text: str, now: datetime, time_of_day: time) -> datetime:
    with suppress(ValueError, OverflowError):
        return now - timedelta(seconds=parse_duration(text))
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time_of_day, UTC)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        # The history shows whole seconds, and a time that was copied from it must include its record.
        moment = moment.replace(microsecond=moment.microsecond or time_of_day.microsecond)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise InputError(
        f"{flag}: {text!r} is not a time; write 2026-03-31, 2026-03-31T14:00:00Z, or 7d for a week ago"
    )
