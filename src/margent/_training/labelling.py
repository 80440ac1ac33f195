"""The options ``classes`` and ``class_prior``: which labels there are, and one label's share."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.entity_tags import are_entity_tags
from margent._data.labels import Targets, check_classes, sort_labels
from margent._data.types import Classes, ClassPrior, Label
from margent._native.types import Bools, Floats, Ints
from margent._objective.prior import Prior, check_prior


class LabelOptions(NamedTuple):
    """The given classes, and the label and share of ``class_prior``, validated."""

    classes: list[Label] | None
    share: tuple[Label, float] | None

    @classmethod
    def of(cls, classes: Classes, prior: ClassPrior) -> "LabelOptions":
        return cls(
            None if classes is None else check_classes(classes),
            None if prior is None else check_prior(prior),
        )

    def choose(self, seen: list[Label], has_unknown: bool) -> list[Label]:
        """Return the model's labels, given those that occur."""
        classes = self.classes or sort_labels([*seen, *(self.share or [])[:1]])
        if self.share and self.share[0] not in classes:
            raise ValueError(f"class_prior: {self.share[0]!r} is not one of the classes")
        if seen and has_unknown and not self.share:
            _check_not_one_sided(seen, self.classes)
        return classes

    def informative(self, targets: Targets, offsets: Ints) -> Bools:
        """Mark the samples that affect the fit. With a prior, unlabelled ones do too."""
        return np.diff(offsets) > 0 if self.share else targets.any_known(offsets)

    def prior(self, classes: list[Label], targets: Targets, weights: Floats) -> Prior | None:
        """Return the prior over labels, or raise if it cannot be met. Each node has a weight."""
        if self.share is None:
            return None
        name, share = self.share
        label = classes.index(name)
        least = np.average(targets.ids == label, weights=weights)
        most = np.average(targets.allowed[targets.ids, label], weights=weights)
        if not least < share < most:
            raise ValueError(
                f"class_prior gives {name!r} a share of {share:g} of all items, but the labels in "
                f"y leave it more than {least:.4g} and less than {most:.4g}"
            )
        return Prior(np.arange(len(classes)) == label, share)


def _check_not_one_sided(seen: list[Any], classes: list[Any] | None) -> None:
    """Raise if only what is of interest was marked, since then everything would be."""
    typed = are_entity_tags(seen) and any(len(label) > 1 for label in seen)
    if (typed or set(seen) == {*"BI"}) and "O" not in seen and "O" in (classes or "O"):
        missing, otherwise = "O", " If there is no such label, list the others in classes."
    elif len(seen) == 1 and len(classes or ()) > 1:
        missing, otherwise = next(label for label in classes or () if label not in seen), ""
    else:
        return
    raise ValueError(
        f"the label {missing!r} never occurs and some labels are unknown, so the model would give "
        f"every item another label. Give its share of all items, as in class_prior="
        f"{{{missing!r}: 0.85}} or --class-prior {missing}=0.85.{otherwise}"
    )
