"""How results, verdicts and histories show themselves: as text, HTML, Markdown and charts."""
