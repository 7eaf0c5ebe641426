"""A figure beside the bound that it must keep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    at_most: float

    @property
    def is_met(self) -> bool:
        return self.value <= self.at_most
