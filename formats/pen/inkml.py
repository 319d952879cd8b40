"""InkML, the W3C's Ink Markup Language of 2011. Brushes, canvases and annotations say nothing about the motion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import SECONDS_PER_UNIT, WHAT_TO_EXPORT, no_times
from mmsign.formats.pen.columns import MILLIMETRES, Numbers, trace_of_numbers
from mmsign.formats.pen.headings import Column
from mmsign.formats.pen.inkml_values import EXPLICIT, ChannelDecoder, decode_trace
from mmsign.formats.pen.trace import MAX_PEN_VALUES, PenTrace, require_few_points

XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
ROLES = {"X": "x", "Y": "y", "T": "time", "F": "pressure", "S": "pen_down"} | {
    "OA": "azimuth",
    "OE": "altitude",
    "OTx": "tilt_x",
    "OTy": "tilt_y",
}
FACTORS = (
    MILLIMETRES
    | {"pt": 25.4 / 72, "pc": 25.4 / 6, "himetric": 0.01, "deg": 1.0, "rad": 180 / np.pi}
    | {unit: 1000 * SECONDS_PER_UNIT[unit] for unit in ("s", "ms", "us", "ns")}
)
"""To millimetres, degrees and milliseconds, which a channel has unless it names another unit."""
MOST_CHANNELS = 64
MOST_LINKS = 16
"""Timestamps that refer to one another, and so could do so for ever."""
EVEN_RATE_SPREAD = 0.1
"""Traces whose durations give the same rate to within this share were sampled evenly."""


@dataclass(frozen=True)
class Channel:
    role: str
    factor: float = 1.0
    default: float = 0.0


@dataclass(frozen=True)
class Context:
    channels: tuple[Channel, ...] = (Channel("x"), Channel("y"))
    regular: int = 2
    """The channels after so many are intermittent."""
    time_unit: str = "ms"
    """Empty if the file names none, or the device's own."""
    time_origin_ms: float | None = None
    """What the T channel counts from, if not from the start of each trace."""
    timestamp_ms: float = 0.0
    """What a trace's `timeOffset` counts from."""
    rate_hz: float | None = None


class _Builder(TreeBuilder):
    """Entities are declared in a document type, so without one nothing is expanded and no other file is opened."""

    def doctype(self, *_: object) -> None:
        raise InputError("bad_pen_file", "InkML needs no DOCTYPE, and XML that has one is not read; remove it")


def parse_inkml(text: str) -> PenTrace:
    try:
        parser = XMLParser(target=_Builder())
        parser.feed(text.lstrip())
        root = parser.close()
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        if (ink := next(root.iter("ink"), None)) is None:
            raise InputError("bad_pen_file", f"this XML is <{root.tag[:40]}>, not InkML's <ink>; {WHAT_TO_EXPORT}")
        return _trace(_Document(ink).traces())
    except InputError:
        raise
    except (ParseError, ValueError, ArithmeticError, RecursionError) as error:
        raise InputError("bad_pen_file", f"this is not well-formed InkML ({error})") from error


class _Document:
    """Finds the context of each trace."""

    def __init__(self, ink: Element) -> None:
        self._ink = ink
        self._named = {name: one for one in ink.iter() if (name := one.get(XML_ID, one.get("id")))}
        self._contexts: dict[Element, Context] = {}
        self._formats: dict[tuple[Element, Element | None], Context] = {}

    def traces(self) -> list[tuple[Element, Context]]:
        # Some writers define one format and never refer to it.
        formats, sources = list(self._ink.iter("traceFormat")), list(self._ink.iter("inkSource"))
        first = self._format(formats[0], next(iter(sources), None)) if len(formats) == 1 else Context()
        if found := list(self._within(self._ink, first)):
            return found
        return [one for part in self._ink.findall("definitions") for one in self._within(part, first)]

    def _within(self, parent: Element, current: Context) -> Iterator[tuple[Element, Context]]:
        for element in parent:
            if element.tag == "context":
                current = self._contexts[element] = self._context(element, current)
            elif element.tag == "traceFormat":
                current = _with_format(current, self._format(element, None))
            elif element.tag == "traceGroup":
                yield from self._within(element, self._referred(element, current))
            elif element.tag == "trace" and (element.text or "").strip():
                yield element, self._referred(element, current)

    def _linked(self, element: Element, attribute: str) -> Element | None:
        name = element.get(attribute, "").removeprefix("#")
        if name and name not in self._named and not name.startswith("Default"):
            raise ValueError(f"{attribute} names {name[:40]!r}, which the file does not define")
        return self._named.get(name)

    def _part(self, element: Element, tag: str) -> Element | None:
        return inner if (inner := element.find(tag)) is not None else self._linked(element, f"{tag}Ref")

    def _referred(self, element: Element, current: Context) -> Context:
        if (context := self._linked(element, "contextRef")) is None:
            return Context() if element.get("contextRef") else current
        if context not in self._contexts:
            self._contexts[context] = self._context(context, current)
        return self._contexts[context]

    def _context(self, element: Element, current: Context) -> Context:
        context, source = self._referred(element, current), self._part(element, "inkSource")
        if (layout := self._part(element, "traceFormat")) is None and source is not None:
            layout = source.find("traceFormat")
        if layout is not None:
            context = _with_format(context, self._format(layout, source))
        if (timestamp := self._part(element, "timestamp")) is not None:
            context = replace(context, timestamp_ms=self._time_ms(timestamp))
        return context

    def _format(self, layout: Element, source: Element | None) -> Context:
        if (layout, source) in self._formats:
            return self._formats[layout, source]
        if len(elements := list(layout.iter("channel"))) > MOST_CHANNELS:
            raise InputError("too_large", f"an InkML trace format may have {MOST_CHANNELS} channels at most")
        properties = () if source is None else source.iter("channelProperty")
        resolutions = {one.get("channel"): one for one in properties if one.get("name") == "resolution"}
        context = Context((), len(layout.findall("channel")))
        for element in elements:
            role, (unit, factor) = ROLES.get(element.get("name", ""), ""), _scale(element, resolutions)
            default = element.get("default", "0")
            channel = Channel(role, factor, float({"T": "1", "F": "0"}.get(default, default)) if role else 0)
            context = replace(context, channels=(*context.channels, channel))
            if role == "time":
                origin = self._linked(element, "respectTo")
                origin_ms = None if origin is None else self._time_ms(origin)
                is_known = unit in FACTORS or (not unit and origin is not None)
                context = replace(context, time_unit="ms" if is_known else "", time_origin_ms=origin_ms)
        if source is not None and (rate := source.find("sampleRate")) is not None and rate.get("uniform") != "false":
            context = replace(context, rate_hz=float(rate.get("value", "")))
        self._formats[layout, source] = context
        return context

    def _time_ms(self, timestamp: Element, links: int = 0) -> float:
        offset_ms = float(timestamp.get("timeOffset", 0))
        if time := timestamp.get("time"):
            return float(time) + offset_ms
        if time := timestamp.get("timeString"):
            moment = datetime.fromisoformat(time)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000 + offset_ms
        if links > MOST_LINKS:
            raise ValueError(f"over {MOST_LINKS} timestamps refer to one another")
        earlier = self._linked(timestamp, "timestampRef")
        return offset_ms + (0 if earlier is None else self._time_ms(earlier, links + 1))


def _with_format(context: Context, layout: Context) -> Context:
    return replace(layout, timestamp_ms=context.timestamp_ms)


def _scale(channel: Element, resolutions: dict[str | None, Element]) -> tuple[str, float]:
    """A channel's unit and its factor. Office counts in steps, of which a resolution says how many make the unit."""
    unit, steps = channel.get("units", ""), 1.0
    if (resolution := resolutions.get(channel.get("name"))) is not None:
        per = resolution.get("units", "").removeprefix("1/")
        if per in FACTORS and (channel.get("name") != "T" or unit == "dev") and float(resolution.get("value", 0)) > 0:
            unit, steps = per, float(resolution.get("value", 0))
    is_reversed = channel.get("orientation") == "-ve" and channel.get("name") in ("X", "Y")
    return unit, FACTORS.get(unit, 1.0) / (-steps if is_reversed else steps)


def _trace(traces: list[tuple[Element, Context]]) -> PenTrace:
    if not traces:
        raise InputError("empty", "the InkML has no traces")
    counts = [(element.text or "").count(",") + 1 for element, _ in traces]
    require_few_points(sum(counts))
    if sum(count * len(context.channels) for count, (_, context) in zip(counts, traces)) > MAX_PEN_VALUES:
        raise InputError("too_large", f"a pen file may have {MAX_PEN_VALUES:,} values at most")
    parts = list(_decoded(traces))
    if any("time" not in part for part in parts):
        _add_even_times(traces, parts)
    roles = dict.fromkeys(role for part in parts for role in part)
    if not {"x", "y"} <= roles.keys():
        raise InputError("bad_pen_file", "the InkML has no X and Y channels")
    cells = {role: np.concatenate([part.get(role, part["time"] * np.nan) for part in parts]) for role in roles}
    if np.isnan(t := cells["time"]).any() and not np.isnan(t).all():  # An intermittent T.
        cells["time"] = np.interp(np.arange(len(t)), np.flatnonzero(~np.isnan(t)), t[~np.isnan(t)])
    columns = {role: Column(role, role, role, "", is_own=role in ("pen_down", "stroke")) for role in roles}
    columns["time"] = Column("the T channel", "time", "time", traces[0][1].time_unit)
    if any("timeOffset" in element.attrib for element, _ in traces) or np.ptp(cells["stroke_start"]):
        columns["stroke_start"] = columns["stroke_start"]._replace(unit="ms")
    else:
        del columns["stroke_start"], cells["stroke_start"]
    texts = {"stroke": list(map(str, cells.pop("stroke").tolist()))}
    return trace_of_numbers(columns, cells, texts, y_down=True)


def _decoded(traces: list[tuple[Element, Context]]) -> Iterator[Numbers]:
    stroke = 0
    decoders: list[ChannelDecoder] = []
    for element, context in traces:
        continues = element.get("continuation") in ("middle", "end")
        fresh = [ChannelDecoder(channel.default) for channel in context.channels]
        if continues and len(decoders) == len(fresh):
            for decoder in decoders:
                decoder.order = EXPLICIT
        else:
            stroke, decoders = stroke + 1, fresh
        values = decode_trace(element.text or "", decoders, context.regular)
        part = {one.role: column * one.factor for one, column in zip(context.channels, values.T) if one.role}
        ones = np.ones(len(values))
        if (kind := element.get("type", "penDown")) == "penUp":
            part["pen_down"] = 0 * ones
        elif "pen_down" not in part:
            part["pen_down"] = (part.get("pressure", ones) > 0) * ones if kind == "indeterminate" else ones
        if "time" in part and context.time_origin_ms and context.time_unit:
            part["time"] += context.time_origin_ms
        start_ms = context.timestamp_ms + float(element.get("timeOffset", 0))
        yield part | {"stroke": stroke * ones, "stroke_start": start_ms * ones}


def _add_even_times(traces: list[tuple[Element, Context]], parts: list[Numbers]) -> None:
    """With no T channel, a device that samples evenly gives its rate, or the traces' durations show one."""
    counts = np.array([len(part["stroke"]) for part in parts])
    if all(context.rate_hz for _, context in traces):
        steps_ms: NDArray[np.float64] = np.array([1000 / (context.rate_hz or 1) for _, context in traces])
    else:
        steps_ms = np.array([float(element.get("duration", "nan")) for element, _ in traces]) / np.maximum(
            counts - 1, 1
        )
        telling = steps_ms[counts > 1 / EVEN_RATE_SPREAD]
        if not len(telling) or np.isnan(steps_ms).any() or np.ptp(telling) > EVEN_RATE_SPREAD * telling.mean():
            raise no_times("this InkML")
    for part, count, step_ms in zip(parts, counts, steps_ms):
        part["time"] = np.arange(count) * step_ms
