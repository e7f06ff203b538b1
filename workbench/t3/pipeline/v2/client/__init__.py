"""The client's half: its state, its reducer, and how it talks to a server."""
