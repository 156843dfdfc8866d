import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from muntin.files.atomic import replacing
from muntin.files.cache import cached_folder
from muntin.files.parallel import map_ahead
from muntin.files.tables import path_cell, read_table, write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match=r"a\.txt"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_shared_cache_is_built_once_and_never_seen_half_made():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / "done").touch()

    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: (cached_folder("shared", "1", build) / "done").exists(), range(4)))
    assert done == [True] * 4 and len(builds) == 1
    assert [path.name for path in cached_folder("shared", "2", build).parent.iterdir() if path.is_dir()] == ["2"]


@pytest.mark.parametrize("count", [0, 1, 7, 1203])
def test_map_ahead_keeps_every_item_in_order(count):
    assert list(map_ahead(str, range(count), "")) == [str(i) for i in range(count)]


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n", "\ufeffA;B\r\n1;2\r\n", "My title\n\nb\ta\n\n2\t1\n\t\n", 'x, a, b\n0, "1", 2 \n']
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    assert list(read_table(tmp_path / "t.csv", ["a", "b"])) == [["1", "2"]]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", ["a", "b", "c"], [["=1+1", -2, path_cell(Path("-x.jpg"))]])
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-2,./-x.jpg"
