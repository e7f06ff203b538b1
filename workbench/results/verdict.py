"""What a gate returns: true if it passes, and able to show itself."""

from workbench.results.change import Judgement
from workbench.results.display.comment import verdict_markdown
from workbench.results.display.verdicts import verdict_text


class Verdict(Judgement):
    def __repr__(self) -> str:
        return verdict_text(self)

    def to_markdown(self) -> str:
        return verdict_markdown(self)
