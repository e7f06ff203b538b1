"""What a change cost: two revisions measured alike, the lines that ran, and bisecting."""
