"""HTTP content encodings, at the settings of T3's server."""

import gzip
import zlib
from collections.abc import Callable

import brotli

DEFLATE_LEVEL = 6
BROTLI_QUALITY = 4
SMALLEST_COMPRESSED_BODY = 1024

# In the server's order of preference.
ENCODERS: dict[str, Callable[[bytes], bytes]] = {
    "br": lambda body: brotli.compress(body, quality=BROTLI_QUALITY),
    "gzip": lambda body: gzip.compress(body, DEFLATE_LEVEL, mtime=0),
    "deflate": lambda body: zlib.compress(body, DEFLATE_LEVEL),
}
