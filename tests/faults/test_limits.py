"""Full disks, and input past the stated limits."""

import struct
import time
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

from muntin.files.checkpoints import read_checkpoint

resource = pytest.importorskip("resource")


@contextmanager
def capped(kind, limit):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def test_a_full_disk_keeps_the_checkpoint_and_the_run_goes_on(muntin, refused, tiny, trained):
    command = ["fit", f"--ckpt_path={trained / 'last.ckpt'}", *tiny[1:], "--trainer.max_epochs=3", "--out=out"]
    Path("out").mkdir()
    with capped(resource.RLIMIT_FSIZE, 2**20):
        assert ".ckpt: File too large" in refused(*command)
    assert not list(Path("out").glob("*.ckpt"))
    muntin(*command)
    assert read_checkpoint("out/last.ckpt")["global_step"] == 9


def test_a_full_disk_leaves_no_half_made_cache(muntin, refused, tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("MUNTIN_CACHE", str(tmp_path / "cache"))
    with capped(resource.RLIMIT_FSIZE, 2**18):
        assert str(tmp_path / "cache") in refused("fetch", "-c", "sgan.yaml", *tiny)
    assert not list(Path("cache").rglob(".*.part"))
    muntin("fit", "-c", "sgan.yaml", *tiny)


def huge_picture(path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b""))


def huge_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("annotations.xml", "<annotations/>")
        archive.infolist()[0].file_size = 2**37


def sparse(size):
    def write(path):
        with path.open("wb") as file:
            file.truncate(size)

    return write


def text(content):
    return lambda path: path.write_text(content)


ENTITIES = "".join(f'<!ENTITY e{i} "{f"&e{i - 1};" * 10 if i else "ha"}">' for i in range(10))
ALIASES = "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 10)}]\n" for i in range(10))
CVAT = "fit -c unet.yaml -c cvat.yaml --data.root"


@pytest.mark.parametrize(
    ("command", "write", "cause"),
    [
        ("facade big.png", huge_picture, "150 megapixels"),
        ("predict --ckpt_path reader --input big.png", huge_picture, "150 megapixels"),
        (f"{CVAT} big.zip", huge_zip, "over the limit"),
        ("inventory impute --columns a big.xlsx", huge_zip, "over the limit"),
        (f"{CVAT} big.xml", sparse(2**30), "over the limit"),
        (f"{CVAT} big.xml", text(f"<!DOCTYPE a [{ENTITIES}]><annotations>&e9;</annotations>"), "Entities"),
        ("facade big.gml", text(f"<!DOCTYPE a [{ENTITIES}]><CityModel>&e9;</CityModel>"), "big.gml"),
        ("facade big.gml", text("<CityModel>" + "<a>" * 10**6), "big.gml"),
        ("facade big.city.json", sparse(2**31), "over the limit"),
        ("facade big.city.json", text("[" * 10**6), "damaged"),
        ("facade big.scene.json", text("[" * 10**6), "recursion"),
        ("plan big.json", sparse(2**25), "over the limit"),
        ("fit -c big.yaml", text(ALIASES), "aliases"),
        ("sweep big.yaml", text(ALIASES), "aliases"),
        ("inventory build big.yaml", text("- " * 10**5), "too deeply"),
    ],
)
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="no /proc")
def test_input_past_a_limit_is_refused_within_caps_on_memory_and_time(refused, command, write, cause):
    path = Path(command.split()[-1])
    refused(*command.split())  # The file is missing, and what the command needs gets imported.
    write(path)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    with capped(resource.RLIMIT_AS, mapped + 2**30), capped(resource.RLIMIT_CPU, int(time.process_time()) + 30):
        message = refused(*command.split())
    assert path.name in message and cause in message and not Path("runs").exists()
