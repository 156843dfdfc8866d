"""What a build has asked and spent, on disk."""

import sqlite3
import threading
from pathlib import Path
from typing import Any

from muntin.files.errors import MuntinError


class Store:
    """A table of keys and values on disk, which a kill at any point leaves whole."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._database: sqlite3.Connection | None = None

    def get(self, key: str) -> Any:
        rows = self.run("SELECT value FROM store WHERE key = ?", key) if self.path.exists() else []
        return rows[0][0] if rows else None

    def put(self, key: str, value: object) -> None:
        self.run("REPLACE INTO store VALUES (?, ?)", key, value)

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                if not self._database:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    self._database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
                    self._database.execute("PRAGMA journal_mode = TRUNCATE")
                    self._database.execute("CREATE TABLE IF NOT EXISTS store (key TEXT PRIMARY KEY, value)")
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise MuntinError(f"{self.path}: {error}") from None

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
                self._database = None
