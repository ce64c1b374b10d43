"""The labels that a person has given, as a sequence of steps that can be undone."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fewshot_tf.classifier import MOST_CLASSES, label_text
from pipelines.errors import UserError

NONE_OF_THEM = ""
"""The label of a picture that belongs to no class."""
GIVEN, ACCEPTED, CONFIRMED = ORIGINS = ("given", "accepted", "confirmed")
"""A person chose the label, agreed with a guess, or kept a label that was doubted."""
KEYS = tuple("1234567890")
LONGEST_NAME = 100
Step = dict[str, Any]
"""`do` is "label" (with `labels` and `origin`), "add" or "remove" (`class`), "rename" (`class` and `to`),
"key" (`class` and `key`), "undo" or "redo"."""


class Label(NamedTuple):
    name: str
    origin: str = GIVEN
    step: int = 0
    """The number of the step that gave it."""


class ClassMarks(NamedTuple):
    number: int
    """It decides the class's colour and its address on the page. Renaming keeps it."""
    key: str | None
    is_added: bool = False
    """It was made by its name alone, and not by labelling a picture."""


class Change(NamedTuple):
    """The labels that a step replaces, and the classes after it. Another `Change` takes it back."""

    title: str
    number: int
    labels: dict[str, Label | None]
    classes: dict[str, ClassMarks]


class LabelState(NamedTuple):
    """`Labels` at one moment, which another thread may hold on to."""

    given: dict[str, Label]
    classes: dict[str, ClassMarks]
    done: tuple[Change, ...]
    undone: tuple[Change, ...]
    steps: int


@dataclass
class Labels:
    """`given` and `classes` are replaced and never changed."""

    given: dict[str, Label] = field(default_factory=dict)
    """By the digest of the picture's content."""
    classes: dict[str, ClassMarks] = field(default_factory=dict)
    done: list[Change] = field(default_factory=list)
    undone: list[Change] = field(default_factory=list)
    steps: int = 0

    def state(self) -> LabelState:
        return LabelState(self.given, self.classes, tuple(self.done), tuple(self.undone), self.steps)

    def change_of(self, step: Step) -> Change:
        """What the step would do. One that makes no sense raises `UserError`."""
        kind = step["do"]
        if kind in ("undo", "redo"):
            changes = self.done if kind == "undo" else self.undone
            if not changes:
                raise UserError(f"There is nothing to {kind}.")
            return changes[-1]
        if kind == "label":
            return self._labelling(step["labels"], step.get("origin", GIVEN))
        name = step["class"]
        if kind == "add":
            classes = self._with_classes([name])
            classes[name] = classes[name]._replace(is_added=True)
            return Change(f"Added {name}", self.steps, {}, classes)
        if name not in self.classes:
            raise UserError(f"There is no class '{name}' any more.")
        if kind == "key":
            return self._keying(name, step["key"])
        if kind == "rename":
            return self._renaming(name, step["to"])
        if kind == "remove":
            return Change(f"Removed {name}", self.steps, dict.fromkeys(self._of(name)), self._without(name))
        raise UserError(f"There is no step '{kind}'.")

    def apply(self, step: Step, in_place: bool = False) -> Change:
        """`in_place` spares the copy, while no other thread can be looking."""
        change = self.change_of(step)
        replaced = {content: self.given.get(content) for content in change.labels}
        reverse = change._replace(labels=replaced, classes=self.classes)
        given = self.given if in_place else dict(self.given)
        for content, label in change.labels.items():
            if label is None:
                given.pop(content, None)
            else:
                given[content] = label
        self.given = given
        self.classes = change.classes
        self.steps += 1
        if step["do"] == "undo":
            self.done.pop()
            self.undone.append(reverse)
        else:
            self.undone = self.undone[:-1] if step["do"] == "redo" else []
            self.done.append(reverse)
        return change

    def _labelling(self, names: dict[str, str | None], origin: str) -> Change:
        pictures = counted(len(names), "picture")
        distinct = set(names.values())
        title = f"{'Confirmed' if origin == CONFIRMED else 'Labelled'} {pictures}"
        if distinct == {None}:
            title = f"Cleared {pictures}"
        elif len(distinct) == 1:
            title += f" as {distinct.pop() or 'none of them'}"
        labels = {
            content: None if name is None else Label(name, origin, self.steps)
            for content, name in names.items()
        }
        classes = self._with_classes([name for name in names.values() if name])
        return Change(title, self.steps, labels, classes)

    def _renaming(self, old: str, new: str) -> Change:
        if new == old:
            raise UserError(f"It is called '{old}' already.")
        labels: dict[str, Label | None] = {
            content: label._replace(name=new) for content, label in self._of(old).items()
        }
        if new in self.classes:
            return Change(f"Merged {old} into {new}", self.steps, labels, self._without(old))
        classes = {new if name == old else name: marks for name, marks in self.classes.items()}
        return Change(f"Renamed {old} to {new}", self.steps, labels, classes)

    def _keying(self, name: str, key: str | None) -> Change:
        """The class that had the key gets this class's old one."""
        classes = dict(self.classes)
        for holder, marks in self.classes.items():
            if key and marks.key == key:
                classes[holder] = marks._replace(key=self.classes[name].key)
        classes[name] = classes[name]._replace(key=key)
        title = f"Gave {name} the key {key}" if key else f"Took the key from {name}"
        return Change(title, self.steps, {}, classes)

    def _of(self, name: str) -> dict[str, Label]:
        return {content: label for content, label in self.given.items() if label.name == name}

    def _without(self, removed: str) -> dict[str, ClassMarks]:
        return {name: marks for name, marks in self.classes.items() if name != removed}

    def _with_classes(self, names: list[str]) -> dict[str, ClassMarks]:
        """A new class gets the first number and the first key that are free."""
        classes = dict(self.classes)
        for name in names:
            if name not in classes:
                free_numbers = set(range(len(classes) + 1)) - {marks.number for marks in classes.values()}
                taken_keys = {marks.key for marks in classes.values()}
                key = next((key for key in KEYS if key not in taken_keys), None)
                classes[name] = ClassMarks(min(free_numbers), key)
        if len(classes) > MOST_CLASSES:
            raise UserError(f"The limit is {MOST_CLASSES:,} classes. Merge or remove some.")
        return classes


def class_name(text: str) -> str:
    name = label_text(" ".join(text.split()), "The name")
    if len(name) > LONGEST_NAME:
        raise UserError(f"The name has {len(name):,} letters, and the limit is {LONGEST_NAME}. Shorten it.")
    return name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
