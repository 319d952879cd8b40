"""How a tenant's verdicts came out, by day, station and model, and what a review band would have done."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import repeat
from operator import add
from typing import Any

from sqlalchemy import bindparam, func, or_, select

from mmsign.formats.errors import InputError
from mmsign.serving.parameters import Period, RateQuery, end_of, start_of
from mmsign.serving.schemas import REJECTIONS, Band, Rates
from mmsign.serving.store.signer_record import DAY_S
from mmsign.serving.store.store import Store
from mmsign.serving.store.tables import keys, verdicts

USUAL_DAYS, MOST_DAYS = 30, 366
BANDS = (0.5, 1, 1.5, 2, 3)
COUNTS = {
    "verdicts": func.count(),
    "accepted": func.count().filter(verdicts.c.reason == "match"),
    "rejected": func.count().filter(or_(*(verdicts.c.reason == reason for reason in REJECTIONS))),
    **{name: func.count().filter(verdicts.c.reason == name) for name in ("sign_again", "review")},
    **{name: func.count().filter(verdicts.c.review == name) for name in ("approved", "declined")},
}
GROUPED_BY = {"station": "actor", "model": "model_version"}


def rates(store: Store, tenant: str, query: RateQuery = RateQuery()) -> list[Rates]:
    """The latest day first."""
    by = query.by.split(",")
    groups = [verdicts.c[column] for name, column in GROUPED_BY.items() if name in by]
    counting = select(*groups, *(count.label(name) for name, count in COUNTS.items())).group_by(*groups)
    counting = counting.where(verdicts.c.tenant == tenant, *_between(bindparam("start"), bindparam("end")))
    totals: dict[tuple, list[int]] = {}
    with store.database.reading() as connection:
        names = {key.id: key.name for key in connection.execute(select(keys).where(keys.c.tenant == tenant))}
        # A day at a time, since neither database can be relied on to know the time zone.
        for day, bounds in _days(query):
            for row in connection.execute(counting, bounds).all():
                group, counts = (day if "day" in by else None, *row[: len(groups)]), row[len(groups) :]
                totals[group] = list(map(add, counts, totals.get(group, repeat(0))))
    found = []
    for (day, *values), sums in totals.items():
        fields: dict[str, Any] = dict(zip([*(column.name for column in groups), *COUNTS], [*values, *sums]))
        if fields["verdicts"]:
            found.append(Rates(**fields, day=day, station=names.get(fields.get("actor")) or None))
    by_name = sorted(found, key=lambda one: (one.station or "", one.actor or "", one.model_version or ""))
    return sorted(by_name, key=lambda one: one.day or date.min, reverse=True)


def bands(store: Store, tenant: str, period: Period = Period()) -> list[Band]:
    """Only a label says that a miss was a genuine signature, so without labels these are upper bounds on the gain."""
    own = verdicts.c.tenant == tenant, *_between(*_bounds(period))
    shortfall, is_genuine = verdicts.c.threshold - verdicts.c.score, verdicts.c.label == "genuine"
    counts = [
        func.count().filter(shortfall <= band, *labelled)
        for band in BANDS
        for labelled in ((), [is_genuine], [~is_genuine])
    ]
    with store.database.reading() as connection:
        total = connection.scalar(select(func.count()).where(*own)) or 1
        is_miss = verdicts.c.reason.in_(("no_match", "review"))
        misses, *found = connection.execute(select(func.count(), *counts).where(*own, is_miss)).one()
    return [
        Band(
            review_band=band,
            reviewed=reviewed,
            share_of_verdicts=reviewed / total,
            share_of_misses=reviewed / max(misses, 1),
            labelled_genuine=genuine,
            labelled_forged=forged,
        )
        for band, reviewed, genuine, forged in zip(BANDS, found[::3], found[1::3], found[2::3])
    ]


def _bounds(period: Period) -> tuple[float, float]:
    """In seconds since 1970. By default, the last days up to today."""
    zone, today = period.zone, datetime.now(period.zone).date()
    end = end_of(period.until or today, zone)
    last_day = datetime.fromtimestamp(end - 1, zone).date()
    start = start_of(period.since or last_day - timedelta(USUAL_DAYS - 1), zone)
    if end - start > (MOST_DAYS + 0.5) * DAY_S:
        raise InputError("bad_request", f"rates cover {MOST_DAYS} days at most; give a later since or an earlier until")
    return start, end


def _between(start: Any, end: Any) -> tuple[Any, Any]:
    return verdicts.c.time >= start, verdicts.c.time < end


def _days(period: Period) -> Iterator[tuple[date, dict[str, float]]]:
    """Each day, with the start and end of the period's part of it."""
    start, end = _bounds(period)
    while start < end:
        day = datetime.fromtimestamp(start, period.zone).date()
        yield day, {"start": start, "end": min(end, midnight := end_of(day, period.zone))}
        start = midnight
