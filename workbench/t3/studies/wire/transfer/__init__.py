"""What opening a thread and watching one turn cost, counted at a real socket."""
