"""The frames of an animation, as a GIF file or as a page with a slider."""

from __future__ import annotations

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mdpspec.support.files import PathLike, replacing, write_text
from mdpspec.support.wording import count, wrong_call

if TYPE_CHECKING:
    from PIL.Image import Image

FIRST_MS, EARLY_MS, LATER_MS, LAST_MS = 1200, 700, 250, 2500  # How long a GIF shows each frame.
EARLY_FRAMES = 8

# The handler finds its pictures through the slider, so that any number of animations can share a notebook.
_ON_INPUT = (
    "const frames = this.closest('figure').querySelectorAll('img');"
    "frames.forEach((frame, place) => frame.style.display = place == this.value ? 'block' : 'none');"
    "this.nextElementSibling.textContent = frames[this.value].alt"
)


class Frame(NamedTuple):
    title: str
    image: Image


@dataclass(frozen=True, eq=False, repr=False)
class Animation:
    """The sweeps or policies of a run, one picture for each. A notebook shows it with a slider."""

    _frames: Sequence[Frame]
    _inputs: Sequence[Path]

    @property
    def titles(self) -> list[str]:
        """The title of each frame, such as "sweep 0"."""
        return [frame.title for frame in self._frames]

    def save(self, path: PathLike) -> None:
        """Write a `.gif` that loops, or an `.html` page with the slider."""
        suffix = Path(path).suffix.lower()
        if suffix == ".html":
            head = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            return write_text(path, f"{head}<title>Animation</title>{self._repr_html_()}\n", self._inputs)
        if suffix != ".gif":
            raise wrong_call("bad-format", f"cannot write `{path}`: the name must end in .gif or .html")
        first, *others = (frame.image for frame in self._frames)
        times = [EARLY_MS if place < EARLY_FRAMES else LATER_MS for place in range(len(self._frames))]
        times[0], times[-1] = FIRST_MS, LAST_MS
        with replacing(path, self._inputs) as file:
            first.save(file, "GIF", save_all=True, append_images=others, duration=times if others else LAST_MS, loop=0)

    def __repr__(self) -> str:
        return f"<Animation: {count(len(self._frames), 'frame')}, from {self.titles[0]} to {self.titles[-1]}>"

    def _repr_html_(self) -> str:
        pictures = "".join(
            f'<img alt="{escape(frame.title)}" src="data:image/png;base64,{_as_png(frame.image)}"'
            f' style="display:{"none" if place else "block"};max-width:100%">'
            for place, frame in enumerate(self._frames)
        )
        slider = (
            f'<input type="range" min="0" max="{len(self._frames) - 1}" value="0" autocomplete="off"'
            f' aria-label="frame" style="width:20em;max-width:60%" oninput="{_ON_INPUT}">'
            f"<output>{escape(self.titles[0])}</output>"
        )
        controls = f'<div style="display:flex;gap:1em;align-items:center;font-family:sans-serif">{slider}</div>'
        return f'<figure style="margin:0">{pictures}{controls}</figure>'


def _as_png(image: Image) -> str:
    """Encode an image with 256 colours, which keeps a notebook with many frames small."""
    buffer = io.BytesIO()
    image.quantize().save(buffer, "PNG")
    return b64encode(buffer.getvalue()).decode()
