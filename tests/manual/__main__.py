"""Writes the gallery and redraws the manual's pictures: `python -m tests.manual [NAME ...]`.

A NAME is that of a page or of an example, such as `textbook` or `gambler`. With none, everything is redrawn.
A page's picture is the file of the same name that the page's own examples write.
"""

import math
import re
import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

from tests.manual import gallery
from tests.manual.examples import DOCS, GALLERY, PAGES, run_page

PAGE_PIXELS = 1_200_000
GALLERY_PIXELS = 300_000


@contextmanager
def _empty_folder():
    with TemporaryDirectory() as folder, chdir(folder):
        yield


def _keep(made, target, pixels):
    """Save a picture in the manual. A PNG is shrunk and given a palette, which makes it several times smaller."""
    print(target.relative_to(DOCS), flush=True)
    if made.suffix != ".png":
        shutil.copyfile(made, target)
        return
    with Image.open(made) as picture:
        small = picture.convert("RGB")
    scale = math.sqrt(pixels / (small.width * small.height))
    small.thumbnail((round(scale * small.width), round(scale * small.height)), Image.Resampling.LANCZOS)
    small.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(target, optimize=True)


def _draw_page(path):
    page = path.read_text("utf-8")
    targets = [(path.parent / link).resolve() for link in re.findall(r"!\[[^]]*\]\(([^)]+)\)", page)]
    if not targets:
        return
    with _empty_folder():
        run_page(page)
        for target in targets:
            if Path(target.name).exists():
                _keep(Path(target.name), target, PAGE_PIXELS)
            else:
                print(f"{path.name} shows {target.name}, which its examples do not write", file=sys.stderr)


def main(names):
    matplotlib.use("agg")
    GALLERY.write_text(gallery.page(), "utf-8")
    for name in gallery.NAMES:
        if not names or name in names:
            with _empty_folder():
                _keep(gallery.draw(name), DOCS / "images" / "gallery" / f"{name}.png", GALLERY_PIXELS)
    for path in PAGES:
        if path != GALLERY and (not names or path.stem in names):
            _draw_page(path)


if __name__ == "__main__":
    main(sys.argv[1:])
