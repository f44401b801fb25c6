"""The structure of a report, and its rendering as one HTML file with no scripts or requests. All text is escaped."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from kinpipe.runtime.artifacts import Artifact, ArtifactType
from kinpipe.runtime.files import write_bytes
from kinpipe.runtime.tables import Metadata, encode_metadata


@dataclass
class Section:
    """A titled part of a report, with a paragraph, plots and tables."""

    title: str
    text: str = ""
    figures: list[tuple[Figure, str]] = field(default_factory=list)  # Each with its caption.
    tables: list[pd.DataFrame] = field(default_factory=list)
    is_collapsed: bool = False
    wide: bool = False  # Whether each table takes the full width.
    warnings: list[str] = field(default_factory=list)  # Shown at the top of the report, with a link to the section.


@dataclass
class Headline:
    """The conclusion at the top of a report."""

    css_class: Literal["good", "doubtful", "plain"]
    title: str
    paragraphs: list[str]


@dataclass
class Page:
    """A whole report."""

    headline: Headline
    provenance: Metadata  # Has dataset, dataset_id and protocol, and optionally subset and warning.
    synthetic: bool
    sections: list[Section]
    configuration: str = ""  # Names the method and the model.


def _render_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kinpipe", "savefig.format": "svg"}):
        if layout_engine := figure.get_layout_engine():  # With one, `savefig` would draw the figure twice.
            layout_engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(buffer, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def write_page(page: Page, path: Path) -> None:
    """Write `page` to `path` as HTML."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["svg"] = _render_svg
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    dataset = {key: page.provenance[key] for key in ("dataset", "dataset_id")}
    metadata = encode_metadata(dataset, Artifact(ArtifactType.REPORT))["kinpipe"]
    write_bytes(path, template.render(page=page, metadata=metadata).encode())
