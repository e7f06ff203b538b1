"""HTTP content encodings, at the settings of T3's server."""

import gzip
import zlib
from collections.abc import Callable

import brotli

DEFLATE_LEVEL = 6
_BROTLI_QUALITY = 4
_SMALLEST_COMPRESSED_BODY = 1024

# In the server's order of preference.
ENCODERS: dict[str, Callable[[bytes], bytes]] = {
    "br": lambda body: brotli.compress(body, quality=_BROTLI_QUALITY),
    "gzip": lambda body: gzip.compress(body, DEFLATE_LEVEL, mtime=0),
    "deflate": lambda body: zlib.compress(body, DEFLATE_LEVEL),
}


def negotiate(body: bytes, accept_encoding: str) -> tuple[bytes, str | None]:
    """The body as it is sent to a client with this header, and its content encoding if any."""
    offers = (
        offer.replace(" ", "").partition(";q=") for offer in accept_encoding.lower().split(",")
    )
    accepted = {name: not marker or bool(weight.strip("0.")) for name, marker, weight in offers}
    for name, compress in ENCODERS.items():
        if len(body) >= _SMALLEST_COMPRESSED_BODY and accepted.get(name, accepted.get("*")):
            return compress(body), name
    return body, None
