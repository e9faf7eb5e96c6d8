"""Why a request proved nothing, and how long to wait before trying it again."""

from __future__ import annotations

import email.utils
import os
import random
import time

import aiohttp
import tenacity

from crawler.formats.redaction import redact
from crawler.model.errors import CannotTellError
from crawler.model.text import printable

_FIRST_BACKOFF, _MAX_BACKOFF = 0.25, 8.0


class FetchError(CannotTellError):
    """A request that proved nothing."""

    def __init__(self, reason: str) -> None:
        super().__init__(printable(redact(reason))[:300])


class TooLargeError(FetchError):
    def __init__(self, limit: int) -> None:
        size = f"{limit / 2**30:g} GiB" if limit >= 2**30 else f"{limit / 2**20:g} MiB"
        super().__init__(f"it is past the limit of {size}")


class TransientError(FetchError):
    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class NoAnswerError(TransientError):
    pass


def as_fetch_error(error: Exception) -> FetchError:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return FetchError("its certificate is not trusted; name your CA in SSL_CERT_FILE")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return NoAnswerError(f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionError) and error.errno
        reason = os.strerror(refused) if refused else error.strerror
        return NoAnswerError(f"no connection to {error.host}: {reason}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return NoAnswerError("no connection: timed out")
    if isinstance(error, TimeoutError):
        return NoAnswerError("timed out")
    if isinstance(error, aiohttp.ClientConnectionError):
        return NoAnswerError("the connection was lost")
    if isinstance(error, aiohttp.ClientPayloadError):
        return TransientError("the body is cut off")
    if isinstance(error, OSError):
        return FetchError(error.strerror or str(error))
    return TransientError("the answer is not valid HTTP")


def backoff(state: tenacity.RetryCallState) -> float:
    """Jittered and exponential, but never sooner than the server asked."""
    error = state.outcome and state.outcome.exception()
    ceiling = min(_FIRST_BACKOFF * 2.0 ** (state.attempt_number - 1), _MAX_BACKOFF)
    asked = error.retry_after if isinstance(error, TransientError) else 0
    return asked + random.uniform(ceiling / 4, ceiling)


def retry_after(header: str | None) -> float:
    if not header:
        return 0
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        return max(0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0
