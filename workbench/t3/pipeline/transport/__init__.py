"""Bytes on the wire: JSON, compression, RPC frames, and a real server and client."""
