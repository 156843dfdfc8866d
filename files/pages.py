"""Self-contained HTML pages."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image


def render_page(template: Path, **values: Any) -> str:
    """A page in which text stays text, and `picture|inline` is a picture's address."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["inline"] = _inline
    page = environment.from_string(template.read_text(encoding="utf-8")).render(values)
    return page.encode(errors="replace").decode()  # A file's name may be in no encoding.


def _inline(picture: Image.Image) -> str:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
