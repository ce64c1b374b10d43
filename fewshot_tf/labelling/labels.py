"""The labels that a person has given, as a sequence of steps that can be undone."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fewshot_tf.classifier.examples import MOST_CLASSES
from fewshot_tf.classifier.labels import label_text
from pipelines.errors import UserError

NONE_OF_THEM = ""
"""The label of a picture that belongs to no class."""
LONGEST_NAME = 100
Step = dict[str, Any]
"""`do` is "label" (with `labels`), "add" or "remove" (`class`), "rename" (and `to`), "undo" or "redo"."""


class Change(NamedTuple):
    """What a step replaced, so that applying it takes the step back."""

    title: str
    number: int
    labels: dict[str, str | None]
    classes: dict[str, int]


@dataclass
class Labels:
    """`given` and `classes` are replaced and never changed, so another thread may hold on to them."""

    given: dict[str, str] = field(default_factory=dict)
    """By the picture's name in the heap, the earliest first."""
    classes: dict[str, int] = field(default_factory=dict)
    """In the order of their making, each with a number that renaming keeps."""
    done: list[Change] = field(default_factory=list)
    undone: list[Change] = field(default_factory=list)
    steps: int = 0

    def change_of(self, step: Step) -> Change:
        """What the step would do. One that makes no sense raises `UserError`."""
        if step["do"] in ("undo", "redo"):
            if not (changes := self.done if step["do"] == "undo" else self.undone):
                raise UserError(f"There is nothing to {step['do']}.")
            return changes[-1]
        if step["do"] == "label":
            return self._labelling(step["labels"])
        if step["do"] == "add":
            return Change(f"Added {step['class']}", self.steps, {}, self._with_classes([step["class"]]))
        if (name := step["class"]) not in self.classes:
            raise UserError(f"There is no class '{name}' any more.")
        new = step["to"] if step["do"] == "rename" else None
        if new == name:
            raise UserError(f"It is called '{name}' already.")
        labels = {picture: new for picture, label in self.given.items() if label == name}
        if new is not None and new not in self.classes:
            classes = {new if own == name else own: number for own, number in self.classes.items()}
            return Change(f"Renamed {name} to {new}", self.steps, labels, classes)
        classes = {own: number for own, number in self.classes.items() if own != name}
        return Change(f"Merged {name} into {new}" if new else f"Removed {name}", self.steps, labels, classes)

    def apply(self, step: Step, in_place: bool = False) -> Change:
        """`in_place` spares the copy, while no other thread can be looking."""
        change, given = self.change_of(step), self.given if in_place else dict(self.given)
        back = change._replace(labels={name: given.get(name) for name in change.labels}, classes=self.classes)
        for name, label in change.labels.items():
            if label is None:
                given.pop(name, None)
            else:
                given[name] = label
        self.given, self.classes, self.steps = given, change.classes, self.steps + 1
        if step["do"] == "undo":
            self.done.pop()
            self.undone.append(back)
        else:
            self.undone = self.undone[:-1] if step["do"] == "redo" else []
            self.done.append(back)
        return change

    def _labelling(self, labels: dict[str, str | None]) -> Change:
        pictures, kinds = f"{len(labels):,} picture{'s' * (len(labels) != 1)}", set(labels.values())
        if kinds == {None}:
            title = f"Cleared {pictures}"
        else:
            title = f"Labelled {pictures}" + (
                f" as {kinds.pop() or 'none of them'}" if len(kinds) == 1 else ""
            )
        return Change(
            title, self.steps, labels, self._with_classes([name for name in labels.values() if name])
        )

    def _with_classes(self, names: list[str]) -> dict[str, int]:
        classes = dict(self.classes)
        for name in names:
            if name not in classes:
                classes[name] = min(set(range(len(classes) + 1)) - set(classes.values()))
        if len(classes) > MOST_CLASSES:
            raise UserError(f"The limit is {MOST_CLASSES:,} classes. Merge or remove some.")
        return classes


def class_name(text: str) -> str:
    name = label_text(" ".join(text.split()), "The name")
    if len(name) > LONGEST_NAME:
        raise UserError(f"The name has {len(name):,} letters, and the limit is {LONGEST_NAME}. Shorten it.")
    return name
