"""Everything that knows T3 Code. `subject` plugs it into the general layers."""
