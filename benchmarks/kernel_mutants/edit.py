"""What a rule makes: one replacement in a source file."""

from dataclasses import dataclass

# A rule's name starts with its class. Only the last class keeps the mathematics, and lowers the precision.
CLASSES = ("bounds", "masks", "strides", "initial values", "constants", "barriers", "precision")


@dataclass(frozen=True)
class Edit:
    rule: str
    start: int
    end: int
    text: str

    @property
    def rule_class(self) -> str:
        return self.rule.partition(":")[0]

    def applied_to(self, source: str) -> str:
        return source[: self.start] + self.text + source[self.end :]
