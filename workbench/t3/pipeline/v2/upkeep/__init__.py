"""What start-up does to the store: import, verify, rebuild and compaction."""
