import re
import runpy
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def street():
    return runpy.run_path(str(Path(__file__).parents[1] / "facade" / "conftest.py"))["Street"]()


@pytest.fixture
def studio(spawn):
    """Starts the command, and returns its process, which has a `url`."""

    def start(*args):
        process, said = spawn("studio", *args, "--port=0", "--browser=false"), ""
        for line in process.stdout:
            said += line
            if found := re.search(r"http://\S+", line):
                process.url = found[0]
                return process
        pytest.fail(said)

    return start


@pytest.fixture
def tab():
    """Opens a page in headless Chromium. No page may throw an error, or ask another address for anything."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("no chromium on the PATH")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])

        def visit(url):
            page = browser.new_page(viewport={"width": 1300, "height": 850})
            page.on("pageerror", lambda error: problems.append(error))
            page.on("request", lambda request: request.url.startswith((url, "data:")) or problems.append(request.url))
            page.goto(url)
            page.wait_for_function("window.did_handshake")
            return page

        yield visit
        browser.close()
    assert not problems
