"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmsign.models.methods import BUILT_IN, INSTALLED_METHODS

OWN_METHOD = "an entry point's name, or package.module:Class"
METHODS = f"{', '.join(BUILT_IN)}, or one of your own: {OWN_METHOD}"
INSTALLED = " or ".join(INSTALLED_METHODS)

Address = Annotated[str | None, Option(envvar="RAY_ADDRESS", help="A Ray cluster to join. Else a private Ray starts.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to compute.")]
Config = Annotated[
    Path | None, Option(help="Radar settings: a .cfg, .mmwave.json or _LogFile.txt, or a shipped profile's name.")
]
Layout = Annotated[str, Option(help="Overrides: two-lane or four-lane, plain or reordered, i-first or q-first.")]
Features = Annotated[str, Argument(help="A feature store: a folder or an s3:// URL.")]
WhichSensor = Annotated[Literal["pen", "radar"] | None, Option(help="Needed where both sensors' signatures are held.")]
ModelName = Annotated[
    str | None, Option(help=f"A model file, or an installed method: {INSTALLED}. Default: the first.")
]
Tenant = Annotated[str, Option(envvar="MMSIGN_TENANT", help="The tenant, on the local store.")]
NamedTenant = Annotated[
    str | None, Option(envvar="MMSIGN_TENANT", help="Else `default` on the local store, and with --url, the key's.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Url = Annotated[str | None, Option(envvar="MMSIGN_URL", help="A service to use, in place of the local store.")]
AdminUrl = Annotated[
    str | None, Option("--url", help="A service to use, in place of the local store. MMSIGN_URL is not read.")
]
"""A desk's MMSIGN_URL and station key must not turn its owner's commands away from the store."""
Since = Annotated[str | None, Option(help="A day or a time, such as 2027-01-31 or 2027-01-31T09:30.")]
Until = Annotated[str | None, Option(help="A day, which is included, or a time.")]
TimeZone = Annotated[str, Option(help="Of days and times, such as Europe/Berlin.")]
Station = Annotated[str | None, Option(help="Only those of this key, by its name or id.")]
Transaction = Annotated[str | None, Option(help="Your own name for what is signed.")]
Document = Annotated[str | None, Option("--document-sha256", help="The digest of the document that is signed.")]
StricterBy = Annotated[float | None, Option(help="Added to the threshold, such as 2 for a large payment.")]
Key = Annotated[
    str, Option(envvar="MMSIGN_KEY", help="The service's key. The variable keeps it out of the process list.")
]
Authority = Annotated[Path | None, Option(exists=True, help="A certificate to trust for an https URL.")]
Rate = Annotated[
    float | None,
    Option(help="The share of skilled forgeries that may pass. Default: that of the model given, else 0.02."),
]


def _load_methods(names: list[str] | None) -> list[str] | None:
    if names:
        from mmsign.models.methods import find_method

        for name in names:
            find_method(name)
    return names


OwnMethods = Annotated[
    list[str] | None,
    Option("--method", callback=_load_methods, help="A method of your own that a model needs: package.module:Class."),
]
