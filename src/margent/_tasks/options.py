"""The groups of flags that the commands hand on whole. Each field is the flag of that name."""

import dataclasses

from margent._formats.options import AUTO


@dataclasses.dataclass(frozen=True)
class FeatureOptions:
    template: str | None = None
    characters: bool = False
    terms: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    unlabelled_format: str = AUTO
    pretrained: str | None = None
    layers: int | None = None

    def paths(self) -> list[str | None]:
        return [self.template, *self.terms, *self.unlabelled]


@dataclasses.dataclass(frozen=True)
class TagOptions:
    allowed: bool = False
    as_json: bool = False
    confidence: bool = False
    spans: bool = False
    nbest: int | None = None
    sample: int | None = None
    explain: bool = False
    seed: int | None = None
    html: bool = False

    @property
    def writes_json(self) -> bool:
        return any(
            [self.as_json, self.confidence, self.spans, self.nbest, self.sample, self.explain]
        )
