import numpy as np
import pytest
from PIL import Image

from muntin.files import pictures
from muntin.files.errors import InputError
from muntin.files.pictures import cut, find_files, read_picture


@pytest.mark.parametrize(
    ("mode", "colour", "form"),
    [("L", 128, "PNG"), ("RGBA", (128, 128, 128, 255), "PNG"), ("CMYK", (0, 0, 0, 127), "JPEG"),
     ("I;16", 32768, "PNG"), ("RGB", (128, 128, 128), "HEIF"), ("RGB", (128, 128, 128), "JPEG")],
)  # fmt: skip
def test_any_mode_and_format_reads_as_the_same_grey(tmp_path, mode, colour, form):
    Image.new(mode, (32, 16), colour).save(tmp_path / "a.png", form)
    assert np.allclose(read_picture(tmp_path / "a.png"), np.full((16, 32, 3), 128), atol=2)


def test_a_sideways_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (32, 16)).save(tmp_path / "a.jpg", exif=exif)
    assert read_picture(tmp_path / "a.jpg").size == (16, 32)


@pytest.mark.parametrize("kept", [0, 10, 900])
def test_a_cut_off_file_is_named(tmp_path, samples, kept):
    samples.picture(0).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.jpg"):
        read_picture(path)


def test_a_picture_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 99)
    Image.new("RGB", (10, 10)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="limit"):
        read_picture(tmp_path / "a.png")


def test_finding_skips_clutter_and_survives_a_link_loop(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    for name in ("A.JPG", "b/c.heic", "._A.JPG", "Thumbs.db", ".DS_Store"):
        (tmp_path / name).touch()
    assert [path.name for path in find_files(tmp_path)] == ["A.JPG", "c.heic"]


def test_a_cut_past_the_edge_repeats_the_edge():
    assert (cut(Image.new("RGB", (10, 10), (9, 8, 7)), (-4.5, -3, 12, 8), 16) == (9, 8, 7)).all()
