"""What every page shares: the templates, the inlined scripts, and the packing of data."""

import base64
import json
import zlib
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from finelocus import __version__
from finelocus.doubts import ranked
from finelocus.report import wording
from finelocus.report.privacy import without_folders

_HERE = Path(__file__).parent


def render(template: str, **context: Any) -> str:
    """Fill in a template. All text is escaped, and loses its folders: give a provenance's ``inputs`` to be sure."""
    return _TEMPLATES.get_template(template).render(context)


def pack(data: dict[str, Any]) -> str:
    """Data as base64 of deflated JSON, which no user's text can break out of. A table becomes a list per column."""
    return base64.b64encode(zlib.compress(_json(data).encode(), 4)).decode()


def _json(value: Any) -> str:
    if isinstance(value, pl.DataFrame):
        return value.select(pl.all().implode()).write_ndjson()
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(str(name))}:{_json(item)}" for name, item in value.items()) + "}"
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=lambda array: array.tolist())


def _static(name: str) -> Markup:
    return Markup((_HERE / "static" / name).read_text(encoding="utf-8"))


def _plotly() -> Markup:
    """plotly.js, found without importing plotly's Python modules, which is slow."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The report needs plotly. Install it with: pip install plotly", name="plotly")
    return Markup((Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


@jinja2.pass_context
def _shown(context: jinja2.runtime.Context, value: Any) -> Any:
    may_hold_path = isinstance(value, str) and not isinstance(value, Markup) and ("/" in value or "\\" in value)
    return without_folders(value, context.get("inputs", ())) if may_hold_path else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    auto_reload=False,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(static=_static, plotly=_plotly, version=__version__)
_TEMPLATES.filters["ranked"] = ranked
_TEMPLATES.filters["file_name"] = lambda path: PureWindowsPath(path).name
_TEMPLATES.filters.update(
    probability=wording.probability, counted=wording.counted, number=wording.number, percent=wording.percent
)
