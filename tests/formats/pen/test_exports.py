"""What pads export, from the file to the verdict."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from scribble import POINTS, STROKES, read, stroke_count
from support import refused

from mmsign.formats import read_dataset, read_recording
from mmsign.formats.recording import read_open_file
from mmsign.formats.stores.archive import Archive, ShardReader
from mmsign.operators.pen.track import pen_track
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.inspection import inspect

PAD = json.dumps({"signer": "A", "data": [[{"x": x, "y": -y, "time": t} for t, x, y, _ in one] for one in STROKES]})
INKML = (
    '<ink><traceFormat><channel name="X"/><channel name="Y"/><channel name="T"/></traceFormat>'
    f"<trace>{','.join(f'{x} {-y} {t}' for t, x, y, _ in POINTS)}</trace></ink>"
)
SPACED = "time x y\n" + "".join(f"{t} {x} {y}\n" for t, x, y, _ in POINTS)


def picture(kind):
    Image.new("RGB", (60, 30)).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "says"),
    [
        *((picture(kind), kind) for kind in ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WebP", "PDF")),
        (base64.b64encode(picture("PNG")), "PNG"),
        (b"data:image/png;base64," + base64.b64encode(picture("PNG")), "picture"),
        (b'<?xml version="1.0"?>\n<!DOCTYPE svg PUBLIC "a" "b">\n<svg xmlns="c"><path d="M1 2"/></svg>', "SVG"),
        (b"image/jsignature;base30,3E13Z5Y5_1O24Z66", "jSignature"),
        (b"2\r\n1\r\n10 20\r\n11 22\r\n0\r\n".hex().upper().encode(), "Topaz"),
        ("".join(f"{x} {y} {p}\n" for _, x, y, p in POINTS).encode(), "list of points"),
        ("".join(["120\n", *(f"{x} {y} {p}\n" for _, x, y, p in POINTS)]).encode(), "list of points"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_times_is_refused_as_what_it_is(data, says):
    with refused("bad_pen_file", f"{says}.*has no times.*export each point's time"):
        read_open_file("upload", io.BytesIO(data), None, has_config=True)


def test_points_with_times_and_no_header_ask_for_one():
    with refused("bad_table", "add a first line"):
        read(SPACED.partition("\n")[2])


def test_a_folder_of_exports_is_ingested_and_inspected(tmp_path):
    (folder := tmp_path / "pads/ann").mkdir(parents=True)
    good = {"a.json": PAD, "b.inkml": INKML, "c.xml": INKML + " ", "d.txt": SPACED, "e.tsv": SPACED.replace(" ", "\t")}
    others = {"notes.txt": "Signed at the desk", "app.xml": "<app><a/></app>", "f.json": '[{"x": [1], "y": [2]}]'}
    for name, text in (good | others).items():
        (folder / name).write_text(text)
    outcome, archive = ingest(tmp_path / "pads", tmp_path / "archive"), Archive(tmp_path / "archive")
    assert (outcome.done, len(outcome.set_aside)) == (len(good), 1)
    for item in archive.catalog()[0]:
        assert stroke_count(ShardReader(archive.folder, item.shard).recording(item)) == 3
    for name in good:
        assert inspect(folder / name).items() >= {"points": 120, "strokes": 3, "duration_s": 1.47}.items()
        assert [entry.path.name for entry in read_dataset(folder / name)] == [name]


def test_the_reported_files(outside_data):
    faults = {"row_number_in_t": "1 Hz"} | dict.fromkeys(
        ("sigcomp2011_like", "topaz_sigstring", "jsignature_native"), "has no times.*export"
    )
    genuine = pen_track(read_recording(outside_data / "reports/references/genuine.csv"))
    for path in (outside_data / "reports/pen").iterdir():
        if path.stem in faults:
            with pytest.raises(ValueError, match=faults[path.stem]):
                read_recording(path)
            continue
        trace, upright = read_recording(path), [1, -1 if path.stem == "y_down" else 1, 1]
        assert len(trace.t) == 133
        assert np.abs(pen_track(trace)[:, :3] * upright - genuine[:, :3]).max() < 1e-3, path.name
        assert ("pressure" in trace.channels) != (path.stem in ("inkml", "strokes_with_t_ms"))
