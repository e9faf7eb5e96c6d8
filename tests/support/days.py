import datetime as dt


def ago(days):
    return dt.datetime.now(dt.UTC).date() - dt.timedelta(days)


def between(first, last):
    """ISO dates in, dates out, both ends included."""
    start, end = map(dt.date.fromisoformat, (first, last))
    return [start + dt.timedelta(offset) for offset in range((end - start).days + 1)]
