from tests.t3.pipeline.v2.conftest import author, bench, store

__all__ = ["author", "bench", "store"]
