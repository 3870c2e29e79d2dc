"""What every page shares: the templates, the inlined scripts, and the packing of data."""

import base64
import json
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from finelocus import __version__
from finelocus.report import wording

_HERE = Path(__file__).parent


def render(template: str, **context: Any) -> str:
    """Fill in a template. All text is escaped."""
    return _TEMPLATES.get_template(template).render(context)


def pack(data: dict[str, Any]) -> str:
    """Data as base64 of deflated JSON, which no user's text can break out of. A table becomes a list per column."""
    fields = (f"{json.dumps(name)}:{_json(value)}" for name, value in data.items())
    return base64.b64encode(zlib.compress(f"{{{','.join(fields)}}}".encode(), 4)).decode()


def _json(value: Any) -> str:
    if isinstance(value, pl.DataFrame):
        return value.select(pl.all().implode()).write_ndjson()
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=lambda array: array.tolist())


def _static(name: str) -> Markup:
    return Markup((_HERE / "static" / name).read_text(encoding="utf-8"))


def _plotly() -> Markup:
    """plotly.js, found without importing plotly's Python modules, which is slow."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The report needs plotly. Install it with: pip install plotly", name="plotly")
    return Markup((Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(static=_static, plotly=_plotly, version=__version__)
_TEMPLATES.filters["file_name"] = lambda path: Path(path).name
_TEMPLATES.filters.update(
    probability=wording.probability, counted=wording.counted, number=wording.number, percent=wording.percent
)
