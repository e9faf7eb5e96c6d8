import time


class Clock:
    """The product's clock, for commands that run in this process."""

    def __init__(self, monkeypatch):
        self._ahead = 0
        monkeypatch.setattr("crawler.model.days.time", self)

    def time_ns(self):
        return time.time_ns() + int(self._ahead * 86_400e9)

    def set(self, days_ahead):
        self._ahead = days_ahead
