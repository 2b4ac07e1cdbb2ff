"""How often the classifier puts a site in the wrong category."""

from dataclasses import dataclass

from webcensus.facts.category.categories import Category
from webcensus.store.hosts import CategoryLabel, Labelled


@dataclass(frozen=True, slots=True)
class SecondLook:
    """A survey's audit of categories, which can be applied to another month too."""

    date: str
    answers: tuple[CategoryLabel, ...] = ()
    is_audited: bool = False
    """Whether its sample is complete, and corrects the figures. The labels of templates count at once."""

    @property
    def labels(self) -> dict[str, Category]:
        """Those of templates."""
        return {
            label.key: label.category
            for label in self.answers
            if label.kind is Labelled.TEMPLATE and label.category
        }


@dataclass(frozen=True, slots=True)
class Classifier:
    """What is known of its errors in one survey."""

    look: SecondLook
