"""The one HTTP client: rate limits, retries, time-outs, request caps, and a cache of every finished request."""

import base64
import hashlib
import hmac
import json
import logging
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

import httpx

from muntin.files.errors import MuntinError, require
from muntin.files.parallel import map_chunks
from muntin.inventory.config import Paid, Service
from muntin.inventory.services.store import Store

AGENT = "Muntin building inventory"
MAX_BYTES, GIVE_UP, LONGEST_WAIT = 2**29, 10, 300


class Failed(Exception):
    """This request has no answer. Its building keeps its row, with the message as the reason."""


class Again(Exception):
    """A reply that is worth another try."""


class Expired(Exception):
    """An address that needs no key is refused, so a new one is needed."""


class Refused(MuntinError):
    """The service will not serve us, so the build stops."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError, RecursionError:
            raise Again("the reply is not JSON") from None


class Client(logging.Filter):
    """What the services of one build share. As a filter, it keeps keys out of httpx's own log."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.replies, self.spent = Store(folder / "replies.sqlite"), Store(folder / "spent.sqlite")
        self.secrets: set[str] = set()
        self.stopped, self.refusal = threading.Event(), ""
        self._http: httpx.Client | None = None
        self._locks: weakref.WeakValueDictionary[str, threading.Lock] = weakref.WeakValueDictionary()
        self._guard = threading.Lock()

    @property
    def http(self) -> httpx.Client:
        with self._guard:
            if not self._http:
                self._http = httpx.Client(headers={"User-Agent": AGENT})
                logging.getLogger("httpx").addFilter(self)
            return self._http

    def lock(self, key: str) -> threading.Lock:
        """So that two buildings on one tile cause one request."""
        with self._guard:
            return self._locks.setdefault(key, threading.Lock())

    def hide(self, secret: str) -> str:
        self.secrets = self.secrets | {secret, quote(secret, safe=""), quote_plus(secret)}
        return secret

    def scrub(self, content: bytes) -> bytes:
        for secret in self.secrets:
            content = content.replace(secret.encode(), b"[key]")
        return content

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.scrub(record.getMessage().encode()).decode().partition("&signature=")[0], ()
        return True

    def close(self) -> None:
        self.stopped.set()
        logging.getLogger("httpx").removeFilter(self)
        for part in (self._http, self.replies, self.spent):
            if part:
                part.close()


class Endpoint:
    """One service, as `name` in the config.

    Args:
        key_in: Where its key goes: `?parameter`, `Header: {}`, or `{key}` for that place in the address. With
            `none` it has none, and a refusal raises `Expired`.
        free: Requests that a paid service does not charge for.
    """

    def __init__(self, client: Client, name: str, settings: Service, key_in: str = "", free: bool = False) -> None:
        self.client, self.name, self.settings, self.key_in = client, name, settings, key_in
        self.cap = settings.max_requests if isinstance(settings, Paid) and not free else None
        self._pace, self._first, self._next, self._failures = threading.Lock(), threading.Lock(), 0.0, 0
        self._answered = False

    def ask[Result](
        self,
        url: str,
        read: Callable[[Reply], Result],
        query: Mapping[str, object] = {},
        keep: str | None = "",
        **body: Any,
    ) -> Result:
        """What `read` makes of the reply. It may raise `Again`, `Failed` or `Refused`.

        Args:
            keep: A name in the cache for an address that changes, or None for a reply that expires.
            body: `data` or `files`, to POST.
        """
        key = _cache_key(keep or (url, sorted(query.items()), body))
        with self.client.lock(key):
            if keep is not None and (kept := self.client.replies.get(key)):
                return self._read(Reply(int(kept[:3]), kept[3:]), read)
            attempt = partial(self._try, url, read, query, body, None if keep is None else key)
            if not self._answered:
                with self._first:  # A bad key is tried once, and not once a thread.
                    if not self._answered:
                        return attempt()
            return attempt()

    def kept[Result](self, name: str, read: Callable[[Reply], Result]) -> Result | None:
        """The reply that was kept under this name, if there is one."""
        kept = self.client.replies.get(_cache_key(name))
        return self._read(Reply(int(kept[:3]), kept[3:]), read) if kept else None

    def each[Item, Result](
        self, work: Callable[[Item], Result], items: Sequence[Item], doing: str
    ) -> Iterator[Result | Failed]:
        """`work` on several items at a time, in order."""

        def attempt(some: Sequence[Item]) -> list[Result | Failed]:
            try:
                return [work(some[0])]
            except Failed as failure:
                return [failure]

        return map_chunks(attempt, items, 1, self.settings.workers, doing, self.client.stopped.set)

    def _try[Result](
        self,
        url: str,
        read: Callable[[Reply], Result],
        query: Mapping[str, object],
        body: dict[str, Any],
        key: str | None,
    ) -> Result:
        wait = 0.0
        for attempt in range(self.settings.retries + 1):
            self._take_turn(wait)
            wait, finished = self.settings.wait * 2**attempt * random.uniform(0.75, 1.25), False
            try:
                reply, asked_wait = self._send(url, query, body)
                wait = max(wait, asked_wait)
                result, finished = self._read(reply, read), True
                return result
            except Failed:
                finished = True
                raise
            except Again as error:
                cause = str(error)
            except Refused as error:
                self.client.refusal = str(error)
                self.client.stopped.set()
                raise
            finally:
                if finished:
                    self._answered, self._failures = True, 0
                    if key:
                        self.client.replies.put(key, b"%03d" % reply.status + reply.body)
        self._failures += 1
        raise Failed(f"{self.name} failed: {cause}")

    def _read[Result](self, reply: Reply, read: Callable[[Reply], Result]) -> Result:
        if reply.status in (408, 429) or reply.status >= 500:
            raise Again(f"HTTP {reply.status}")
        if reply.status in (401, 402, 403, 406):
            raise Expired if self.key_in == "none" else self.refused(f"HTTP {reply.status}")
        try:
            return read(reply)
        except KeyError, IndexError, TypeError, ValueError, AttributeError:
            raise Again(f"the reply (HTTP {reply.status}) is not what this service sends") from None

    def refused(self, cause: str) -> Refused:
        advice = f"; check the key in {self.settings.key_env}, and its billing" * bool(self.settings.key_env)
        return Refused(f"{self.name} refused the request ({' '.join(cause.split())[:200]}){advice}")

    def _take_turn(self, wait: float) -> None:
        """Wait for the rate limit, and count the request before it is sent, so that no kill can lose the count."""
        if self._failures >= GIVE_UP:
            raise Failed(f"{self.name} was not asked, after {GIVE_UP} failures in a row")
        self._key()
        self.client.stopped.wait(min(wait, LONGEST_WAIT))
        with self._pace:
            spent = self.client.spent.get(self.name) or 0 if self.cap is not None else 0
            if self.cap is not None and spent >= self.cap:
                raise Failed(f"{self.name} reached max_requests")
            if self.client.stopped.wait(max(0, self._next - time.monotonic())):
                raise Refused(self.client.refusal or "stopped")
            self._next = time.monotonic() + 1 / self.settings.per_second
            if self.cap is not None:
                self.client.spent.put(self.name, spent + 1)

    def _key(self) -> str:
        variable = self.settings.key_env
        if not variable or self.key_in in ("", "none"):
            return ""
        key = os.environ.get(variable, "").strip()
        require(key, f"{self.name} needs its key in the environment variable {variable}")
        require(key.isascii() and key.isprintable(), f"the key in {variable} has characters that no key has")
        return self.client.hide(key)

    def _send(self, url: str, query: Mapping[str, object], body: dict[str, Any]) -> tuple[Reply, float]:
        key, headers, parameters = self._key(), {}, {name: str(value) for name, value in query.items()}
        if key and self.key_in.startswith("?"):
            parameters[self.key_in[1:]] = key
        elif key and ": " in self.key_in:
            name, value = self.key_in.split(": ")
            headers[name] = value.format(key)
        try:
            address = httpx.URL(url.replace("{key}", quote(key, safe=""))).copy_merge_params(parameters)
            if isinstance(self.settings, Paid) and (secret := os.environ.get(self.settings.secret_env)):
                address = httpx.URL(
                    f"{address}&signature={signature(address.raw_path, self.client.hide(secret.strip()))}"
                )
            # Only a bare picture may move: a redirect would carry keys and addresses to a host that nobody named.
            options: dict[str, Any] = {
                "headers": headers,
                "timeout": self.settings.timeout,
                "follow_redirects": not (key or query or body),
            }
            deadline, content = time.monotonic() + 2 * self.settings.timeout, bytearray()
            with self.client.http.stream("POST" if body else "GET", address, **options, **body) as response:
                for part in response.iter_bytes():
                    content += part
                    if len(content) > MAX_BYTES or time.monotonic() > deadline:
                        raise Again("the reply is too long, or too slow")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Again(
                "no reply in time" if isinstance(error, httpx.TimeoutException) else type(error).__name__
            ) from None
        if response.is_redirect:
            raise Refused(f"{self.name} has moved (HTTP {response.status_code}); give its new address as `url`")
        after = response.headers.get("Retry-After", "")
        is_picture = response.headers.get("Content-Type", "").startswith("image/")
        kept = bytes(content) if is_picture else self.client.scrub(bytes(content))  # An error may quote the key.
        return Reply(response.status_code, kept), float(after) if after.isdecimal() else 0


def signature(path_and_query: bytes, secret: str) -> str:
    """Google's signature of an address."""
    try:
        key = base64.urlsafe_b64decode(secret)
    except ValueError:
        raise Refused("Google's signing secret is not URL-safe base64") from None
    return base64.urlsafe_b64encode(hmac.digest(key, path_and_query, "sha1")).decode()


def _cache_key(request: object) -> str:
    return hashlib.sha256(repr(request).encode()).hexdigest()
