"""The façade editor in a browser."""

import http.client
import socket
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from muntin.facade.scene import Scene
from muntin.grammar.structure import Structure

pytestmark = pytest.mark.slow

TO_SCREEN = """([x, y]) => {
  const at = new DOMPoint(x, y).matrixTransform(document.querySelector(".view svg").getScreenCTM());
  return [at.x, at.y]; }"""


def drag(page, start, end):
    page.mouse.move(*page.evaluate(TO_SCREEN, list(map(float, start))))
    page.mouse.down()
    page.mouse.move(*page.evaluate(TO_SCREEN, list(map(float, end))), steps=3)
    page.mouse.up()


def edit(page, action, *args):
    """Do something, and wait until the 3D view has drawn it. Returns how many triangles that has."""
    view = page.locator("[data-edits]")
    before = view.get_attribute("data-edits")
    action(*args)
    expect(view).not_to_have_attribute("data-edits", before)
    return int(view.get_attribute("data-triangles"))


def opened(tab, process, windows):
    page = tab(process.url)
    expect(page.locator("[data-window]")).to_have_count(windows)
    page.wait_for_selector("[data-edits]")
    return page


def test_a_photo_is_corrected_exported_and_taught(studio, tab, street, muntin, tiny, capsys):
    name = "<img src=x onerror=alert(1)>"
    street.photo(f"photos/{name}.jpg")
    Path("photos/broken.jpg").write_text("no picture")
    process, path = studio("photos", "--out=out"), Path(f"out/{name}.scene.json")
    page = opened(tab, process, 8)
    press = page.keyboard.press
    expect(page.get_by_text(f"Saved in {name}.scene.json")).to_be_visible()

    # Deleted, drawn again, and read at once.
    page.locator("[data-window='7']").click()
    box = np.array(Scene.load(path).instances[7].box)
    fewer = edit(page, press, "Delete")
    assert edit(page, drag, page, box[:2], box[2:]) > fewer
    scene = Scene.load(path)
    assert len(scene.instances) == 8 and len(scene.clusters) == 1 and scene.instances[7].transform

    # Two deletions faster than the page is drawn take the windows under the pointer.
    middles = [page.evaluate(TO_SCREEN, np.reshape(one.box, (2, 2)).mean(0).tolist()) for one in scene.instances[:2]]
    for middle in middles:
        page.mouse.click(*middle)
        press("Delete")
    expect(page.locator("[data-window]")).to_have_count(6)
    assert Scene.load(path).instances == scene.instances[2:]
    for count in (7, 8):
        press("Control+z")
        expect(page.locator("[data-window]")).to_have_count(count)

    width = page.get_by_label("The wall's width")
    width.fill("30")
    edit(page, page.locator("[data-window='7']").click)
    assert Scene.load(path).walls[0].size[0] == 30

    # Moved and resized.
    edit(page, drag, page, (box[:2] + box[2:]) / 2, (box[:2] + box[2:]) / 2 + (12, 0))
    edit(page, drag, page, box[2:] + (12, 0), box[2:] + (12, 10))
    assert Scene.load(path).instances[7].box == pytest.approx(box + (12, 0, 12, 10), abs=1.5)

    # The whole cluster follows, in both views.
    drawn = page.locator("[data-window='0'] path").first
    before, triangles = drawn.get_attribute("d"), edit(page, page.locator(".choice").first.click)
    assert edit(page, page.get_by_label("Columns: more").click) > triangles and drawn.get_attribute("d") != before
    edit(page, press, "a")
    edit(page, page.get_by_label("Glass").fill, "#112233")
    edit(page, page.get_by_label("Depth").click)
    (cluster,) = Scene.load(path).clusters
    assert (cluster.structure.cols, cluster.structure.arch, cluster.materials.glass) == (3, True, "#112233")
    assert cluster.grammar.border.frame.depth == pytest.approx(0.25, abs=0.03)

    # The top row becomes a cluster of its own, and comes back.
    edit(page, press, "Control+z")  # With the slider still in focus.
    press("Escape")
    expect(page.get_by_text("Click a window")).to_be_visible()
    page.keyboard.down("Shift")
    drag(page, (1, 1), (street.pixels.shape[1], street.boxes[:4, 3].max()))
    page.keyboard.up("Shift")
    expect(page.get_by_text("4 selected")).to_be_visible()
    for key, clusters in (("g", 2), ("u", 5), ("Control+z", 2), ("Control+z", 1), ("Control+y", 2)):
        edit(page, press, key)
        assert len(Scene.load(path).clusters) == clusters

    page.get_by_text("Export").click()
    page.get_by_text("All formats").click()
    expect(page.get_by_text("Exported")).to_be_visible()
    assert all(
        path.with_name(name + suffix).stat().st_size for suffix in (".glb", ".dae", ".obj", ".city.json", ".gml")
    )
    page.get_by_text("Save as training labels").click()
    expect(page.get_by_text("Saved 8 confirmed windows")).to_be_visible()
    muntin("fit", "-c", "sgan.yaml", "-c", "labelimg.yaml", "--data.root=out/labels", *tiny)
    assert "8 labelled windows from 1 LabelImg" in capsys.readouterr().out

    page.locator(".bar .q-select").first.click()
    page.get_by_role("option", name="broken").click()
    expect(page.get_by_text("not a picture")).to_be_visible()

    # Straightened to its left half, and back.
    page.get_by_text("Straighten").click()
    expect(page.locator("[data-corner]")).to_have_count(4)
    size, middle = np.array(street.pixels.shape[1::-1]), (street.boxes[1, 2] + street.boxes[2, 0]) / 2
    for start, end in zip(
        ((0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)),
        ((0, 0), (middle, 0), (middle, size[1]), (0, size[1])),
        strict=True,
    ):
        drag(page, size * start, end)
    page.get_by_text("Apply", exact=True).click()
    expect(page.locator("[data-window]")).to_have_count(4)
    edit(page, press, "Control+z")

    # What was shown as saved outlives a kill.
    shown = path.read_text()
    process.kill()
    page = opened(tab, studio("photos", "--out=out"), 8)
    expect(page.get_by_text("2 clusters; none to check")).to_be_visible()
    assert path.read_text() == shown


@pytest.mark.thorough
def test_a_model_in_two_tabs_and_another_program(studio, tab, street, tmp_path):
    process = studio(street.citygml(tmp_path / "model"), "--out=out")
    (path,) = Path("out").glob("*.scene.json")
    first, second = opened(tab, process, 8), opened(tab, process, 8)
    for page in (second, first):
        page.bring_to_front()
        page.locator("[data-window]").first.click()
        expect(page.get_by_text("Not confirmed")).to_be_visible()
    edit(first, first.get_by_label("Rows: more").click)
    expect(second.get_by_text("Changed in another tab")).to_be_visible()
    second.bring_to_front()
    second.locator("[data-window]").first.click()
    edit(second, second.get_by_label("Columns: more").click)
    assert Structure(3, 3, None, 1, False) in [cluster.structure for cluster in Scene.load(path).clusters]

    theirs = Scene.load(path)
    theirs.clusters[0].materials.frame = "#ff0000"
    path.write_text(theirs.text())
    second.keyboard.press("Delete")
    expect(second.get_by_text("changed by another program")).to_be_visible()
    assert Scene.load(path) == theirs


def test_only_its_own_page_is_answered(studio, street, refused):
    Path("secret.txt").write_text("secret")
    address = urlsplit(studio(street.photo("photos/wall.jpg").parent).url)

    def status(path="/", **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port)
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status

    own, upgrade = (
        f"http://{address.netloc}",
        {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"},
    )
    upgrade["Sec_WebSocket_Key"], live = "dGhlIHNhbXBsZSBub25jZQ==", "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    assert address.hostname == "127.0.0.1" and status() == status(Host=f"localhost:{address.port}") == 200
    assert status(live, Origin=own, **upgrade) == 101
    for foreign in (
        {"Host": f"example.org:{address.port}"},
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert status(**foreign) == status(live, **foreign, **upgrade) == 403
    assert status("/picture/x", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="image") == 403
    assert {
        status(path)
        for path in ("/secret.txt", "/picture/..%2fsecret.txt", "/picture/../secret.txt", "/photos/wall.jpg")
    } == {404}
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "--port" in refused("studio", "photos", f"--port={busy.getsockname()[1]}")


def test_links_out_of_the_folder_are_not_followed(street, refused, muntin):
    Path("photos").mkdir()
    Path("photos/wall.jpg").symlink_to(street.photo().absolute())
    assert "links" in refused("studio", "photos", "--port=0")
    muntin("facade", "wall.jpg", "--out=out")
    scene = Scene.load("out/wall.scene.json")
    scene.source.path = "../wall.jpg"
    Path("out/wall.scene.json").write_text(scene.text())
    assert "outside its folder" in refused("studio", "out", "--port=0")
