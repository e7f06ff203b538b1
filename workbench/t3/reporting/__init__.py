"""How T3's figures are named, drawn and set beside those that T3 publishes."""
