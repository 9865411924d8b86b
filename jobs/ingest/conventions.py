"""What the options, the header and the publisher say about a table's clock, in that order."""

import re

from airweft.jobs.errors import InputError
from airweft.jobs.ingest.layout import Layout
from airweft.jobs.ingest.options import IngestOptions
from airweft.jobs.ingest.timeline import Convention
from airweft.jobs.ingest.vocabulary import key, role_of
from airweft.jobs.ingest.zones import zone_name

_ZONE_IN_NAME = r"(?:UTC|GMT)(?:\s?[+-]\d\d?(?::?\d\d)?)?"


def convention_of(layout: Layout, options: IngestOptions, step: int | None) -> Convention:
    publisher = layout.publisher
    names = [layout.labels.names[column] for column in layout.header.time.values()]
    in_name = re.search(_ZONE_IN_NAME, " ".join(names), re.I)
    in_title = _title_zone(layout.labels.of("zone", 0))
    stated = (zone_name(in_name[0]) if in_name else None) or in_title or publisher.clock
    says_ending = re.search("(hour|time|period)ending", key(" ".join(names + layout.labels.titles)))
    ending = says_ending or role_of(names[0]) == "end" or 24 in layout.hours
    return Convention(
        clock=options.clock or stated,
        local_zone=options.timezone or in_title or publisher.timezone,
        stamp=options.stamp or ("end" if ending else publisher.stamp),
        date_order=options.date_order,
        usual_order=publisher.date_order or _order_in(names[0]),
        step=step,
    )


def _title_zone(text: str) -> str | None:
    try:
        return zone_name(text) if text else None
    except InputError:  # "local time", say
        return None


def _order_in(name: str) -> str | None:
    """A column called `Date (DD/MM/YYYY)` says its order."""
    return next(
        (o for o, form in (("dmy", "ddmmyy"), ("mdy", "mmddyy")) if form in key(name)), None
    )
