"""Files that people take for a signature, though they hold no motion that can be read."""

import re

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import WHAT_TO_EXPORT, no_times

PICTURES = {
    "PNG": rb"\x89PNG\r\n|iVBORw0KGgo",
    "JPEG": rb"\xff\xd8\xff[\xdb\xe0-\xef]|/9j/",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM....\0\0\0\0..\0\0",
    "TIFF": rb"II\*\0|MM\0\*",
    "WebP": rb"RIFF....WEBP",
    "HEIF": rb"....ftyp(hei[cx]|mif1|avif)",
    "SVG": rb"(<\?xml[^>]*>\s*)?(<!(?:[^>]{0,300})>\s*){0,5}<svg[\s>]",
}
"""By their first bytes, or those of their Base64."""
WITHOUT_TIMES = {
    **{f"a picture ({kind})": start for kind, start in PICTURES.items()},
    "a PDF document": rb"%PDF-|JVBERi0",
    "jSignature's export": rb'\[?"?(data:)?image/jsignature',
    "a picture in a data URL": rb'\[?"?(data:)?image/[\w+.-]+[;,]',
    "a Topaz SigString": rb"(3\d)+0[Dd]0[Aa](3\d)+0[Dd]0[Aa]",
}
OTHER_FILES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "this is a zip file, or a workbook or document; save the points as CSV UTF-8",
    rb"RIFF....UINK": f"Wacom's Universal Ink Model is not read; {WHAT_TO_EXPORT}",
}
ANY_FOREIGN = re.compile(b"|".join([*WITHOUT_TIMES.values(), *OTHER_FILES]), re.DOTALL)
HEAD_BYTES = 4096


def foreign_file(data: bytes) -> InputError | None:
    """The refusal that says what this file is, if it is of such a kind."""
    head = data[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if not ANY_FOREIGN.match(head):
        return None
    for kind, start in WITHOUT_TIMES.items():
        if re.match(start, head, re.DOTALL):
            return no_times(f"this is {kind}, which")
    for start, message in OTHER_FILES.items():
        if re.match(start, head, re.DOTALL):
            return InputError("bad_pen_file", message)
    return None
