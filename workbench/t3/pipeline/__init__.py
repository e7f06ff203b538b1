"""The system under study: T3 Code's pipeline. It holds no counters and imports no probe."""
