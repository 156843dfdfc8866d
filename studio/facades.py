"""The inputs of the façade editor, which all its tabs share."""

import threading
from pathlib import Path
from typing import Literal

from muntin.facade.desk import Desk
from muntin.facade.eyes import Eyes
from muntin.facade.inputs import find_inputs
from muntin.facade.settings import Settings
from muntin.files.errors import require
from muntin.files.folders import out_folder, own_folder
from muntin.networks.hardware import find_devices
from muntin.studio.editor import Editor


class Facades:
    """Each input is read when it is first opened. A single one is read at once, so that its faults stop the command."""

    def __init__(
        self,
        source: Path,
        out: str | None,
        up: Literal["y", "z"] | None,
        unit: float | None,
        detector: str,
        reader: str,
        device: str | None,
    ) -> None:
        folder = own_folder(out, "studio", source)
        jobs = find_inputs(source, folder)
        self.jobs = {
            job.stem: job for job in jobs if source.is_file() or job.path.resolve().is_relative_to(source.resolve())
        }
        require(self.jobs, f"{source}: all its files are links to other folders, which the studio does not follow")
        if jobs[0].kind == "scene":
            folder = out_folder(out or str(jobs[0].path.parent), "studio")
        self.settings, self.eyes = (
            Settings(folder, up=up, unit=unit),
            Eyes(detector, reader).to(find_devices(device)[0]),
        )
        self.desks, self.tabs, self._lock = dict[str, Desk](), set[Editor](), threading.Lock()
        self.last = next(iter(self.jobs))
        if len(self.jobs) == 1:
            self.desk(self.last)

    def desk(self, stem: str) -> Desk:
        with self._lock:
            if stem not in self.desks:
                self.desks[stem] = Desk(self.jobs[stem], self.settings, self.eyes)
            self.last = stem
            return self.desks[stem]

    async def page(self) -> None:
        await Editor(list(self.jobs), self.desk, self.tabs).start(self.last)
