import csv
import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pen, refused

from mmsign.formats import InputError, PenTrace, read_dataset, read_recording, write_pen
from mmsign.formats.pen.files import parse_pen
from mmsign.formats.pen.trace import MAX_PEN_POINTS
from mmsign.formats.tables import table_text, unguarded
from mmsign.operators import derive
from mmsign.operators.pen.track import PEN_TRACK, pen_track
from mmsign.operators.simulation.signers import Generated

CLEAN = "t,x,y\n" + "".join(f"{n / 100},{n * 1.5},{n * n / 4}\n" for n in range(40))


@pytest.mark.parametrize("ending", [".csv", ".json", ".iso"])
def test_a_written_signature_reads_back(tmp_path, ending):
    write_pen(path := tmp_path / f"a{ending}", pen(0))
    back = pen_track(read_recording(path))
    assert np.abs(back[:, :2] - pen_track(pen(0))[:, :2]).max() < 0.02


def test_streams_of_different_rates_all_reach_the_track(tmp_path):
    write_pen(path := tmp_path / "a.csv", Generated(1, 0, "genuine", 0).trace())
    assert ",," in path.read_text()
    assert not np.isnan(pen_track(read_recording(path))[:, [PEN_TRACK["x"], PEN_TRACK["gz"]]]).any()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeff" + CLEAN.upper(),
        "My signature,,\n\n" + CLEAN.replace("\n", "\n,,\n"),
    ],
)
def test_a_spreadsheets_file_reads_as_the_clean_one(saved):
    assert np.array_equal(pen_track(parse_pen(saved.encode())), pen_track(parse_pen(CLEAN.encode())), equal_nan=True)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "empty"),
        ("t,x,y\n", "empty"),
        (CLEAN.replace("1.5,", "NaN,", 1), "not_a_number"),
        ("t,x,y\n" + "".join(f"{n / 100},5,5\n" for n in range(40)), "single_dot"),
        (CLEAN + "900,1,1\n", "too_long"),
        ("x,y\n1,2\n", "bad_pen_file"),
    ],
)
def test_what_is_no_signature_gets_a_named_error(text, code):
    with refused(code):
        derive(parse_pen(text.encode()))


def test_units_and_place_do_not_matter():
    moved = PenTrace(pen(0).t + 5, pen(0).channels | {axis: pen(0).channels[axis] * 0.013 - 40 for axis in "xy"})
    assert np.allclose(pen_track(moved), pen_track(pen(0)), atol=1e-4, equal_nan=True)


def test_all_of_svc2004_is_read(outside_data):
    entries = read_dataset(outside_data / "svc2004")
    assert len({entry.labels.signer for entry in entries}) == 80
    assert sum(np.isfinite(pen_track(entry.read())[:, :2]).all() for entry in entries) == 3200


def test_a_manifests_fault_is_named_with_its_line(tmp_path):
    (tmp_path / "Manifest.CSV").write_text("Path;Signer;Label\na.csv;A;Genuine\nb.csv;A;fake\n")
    with refused("bad_manifest", "line 3"):
        read_dataset(tmp_path)


def test_text_stays_text_in_a_spreadsheet():
    assert table_text(["a"], [["=1+1"], ["-2.5"], ["@x"]]).split() == ["a", "'=1+1", "-2.5", "'@x"]


@given(st.text("x1;=-@' \"\t,", max_size=8).filter(lambda cell: "'" not in cell))
def test_no_cell_is_a_formula_under_any_separator_and_each_reads_back(cell):
    text = table_text(["a", "b"], [[cell, "end"]])
    assert unguarded(list(csv.reader(io.StringIO(text)))[1][0]) == cell
    for separator in ",;\t":
        for found in list(csv.reader(io.StringIO(text), delimiter=separator))[1]:
            assert not found.lstrip(" ").startswith(tuple("=@")) and not found.startswith("-x")


def test_a_date_is_read_unless_it_is_ambiguous_and_an_open_quote_is_named(tmp_path):
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("path,signer,label,date\na,A,genuine,15.03.2024\nb,A,genuine,3/15/2024 9:00\n")
    assert [entry.labels.date for entry in read_dataset(tmp_path)] == ["2024-03-15"] * 2
    for rows, code in (("a,A,genuine,3/4/2024", "bad_manifest"), ('"a,A,genuine,\nb,A,genuine,', "bad_table")):
        manifest.write_text(f"path,signer,label,date\n{rows}\n")
        with refused(code):
            read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("head", "row", "tail"),
    [
        (b"t,x,y\n", b"0.123456,1234.5678,2345.6789\n", b""),
        (b"[export]\nt,x,y\n", b"1\n", b""),
        (b"t;x;y\r", b"1;2;3\r", b""),
        (b"t,x,y\n", b"\n", b""),
        (b"t,x,y\n", b",", b""),
        (b"99999999\n", b"1 2 3 1\n", b""),
        (b"[", b'{"t":0.123456,"x":1234.5678,"y":2345.6789},', b"{}]"),
        (b'{"t":[', b"1,", b"1]}"),
        (b"t x y\n", b"1 ", b""),
        (b"<ink><trace>", b"1234.5678 2345.6789 0.123456,", b"</trace></ink>"),
        (b"<ink>", b"<a>", b""),
    ],
)
def test_a_file_of_too_many_points_is_refused_before_it_is_parsed(head, row, tail):
    data = head + row * ((30 << 20) // len(row)) + tail
    tracemalloc.start()
    with refused("too_large"):
        parse_pen(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(data) / 10


def test_the_most_points_allowed_are_read():
    rows = "".join(f"{n / 2000},{n % 97},{n % 89}\r\n\r\n" for n in range(MAX_PEN_POINTS))
    assert len(parse_pen(f"Taken at 2000 Hz\nt,x,y\n{rows}".encode()).t) == MAX_PEN_POINTS


@given(
    st.sampled_from(
        ["t,x,y", "X (mm),Y (cm),time_ms,contact", "x,y,t,stroke", "t,x,y,other,pen_up", "t,x,y,x", "t,x,y,ax,ay"]
    ),
    st.lists(
        st.tuples(st.integers(0, 99), st.sampled_from(["", "1e999", "-", "-1", "+.5e1", "1,2", "\r\n"])), max_size=2
    ),
)
def test_plain_rows_read_as_they_do_under_a_title(header, changes):
    """Those take the quick way, and these the careful one."""
    width = header.count(",") + 1
    rows = [[f"{row / 4}" if column < 3 else str(row // 9) for column in range(width)] for row in range(20)]
    for place, cell in changes:
        rows[place % 20][place // 20 % width] = cell
    if header.endswith("ax,ay"):  # A stream with rows of its own.
        rows = [[row[0], "", "", *row[3:]] if number % 2 else [*row[:3], "", ""] for number, row in enumerate(rows)]
    text = "\r\n".join([header, *map(",".join, rows)])

    def read(text):
        try:
            trace = parse_pen(text.encode())
        except InputError as error:
            return error.code
        return {name: values.tobytes() for name, values in ({"t": trace.t} | trace.channels).items()}

    assert read(text) == read(f"A title\n{text}")
