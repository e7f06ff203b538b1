from tests.t3.pipeline.v2.conftest import author, scratch, store

__all__ = ["author", "scratch", "store"]
