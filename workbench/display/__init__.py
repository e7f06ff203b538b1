"""How anything is shown: as text, Markdown, HTML or a chart."""
