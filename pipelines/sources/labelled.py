"""The user's own pictures with their labels: from a folder, a label file, or a zip of either."""

import functools
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.annotations.documents import DOCUMENT_ENDINGS, read_document, read_documents_in
from pipelines.sources.annotations.per_picture import YAML_ENDINGS, read_per_picture
from pipelines.sources.archive import LABEL_FILE_ENDINGS, is_archive, unpacked
from pipelines.sources.companions import without_ending
from pipelines.sources.file_names import label_by_file_names
from pipelines.sources.folders import label_by_folders, telling_folders
from pipelines.sources.listing import Entry, ListedFile, NoLabels, ReadOptions, StatedLabels, settle
from pipelines.sources.masks import masks_of, without_masks
from pipelines.sources.spellings import warn_of_doubtful_labels
from pipelines.sources.split_names import is_generic, is_good
from pipelines.sources.tables.columns import ROBOFLOW_TABLE
from pipelines.sources.tables.sheets import TABLE_ENDINGS, NotText
from pipelines.sources.tables.table import possible_tables, read_table, read_tables_in
from pipelines.walk import folder_contents, portable

# Text, XML and YAML files are about many things, so their names must suggest labels.
LABEL_FILE_NAME = re.compile(r"label|annot|class|truth|train|test|(^|/)data\.", re.IGNORECASE)
VAGUE_ENDINGS = (".txt", ".xml", *YAML_ENDINGS)


def list_files(place: Path) -> list[ListedFile]:
    """`read_labels`, with warnings about labels that look like slips."""
    files = read_labels(place)
    warn_of_doubtful_labels({file.label for file in files})
    return files


def read_labels(
    place: Path, *, group: str | None = None, multi_label: bool = False, flat_is_class: bool = False
) -> list[ListedFile]:
    """Each labelled picture of a source, sorted by name.

    Args:
        place: A folder, a table, a file of annotations, or a zip.
        group: The heading of the column that says which pictures belong together. Without it, a column
            headed `group` does.
        multi_label: Whether a picture may have several classes, or none. Otherwise several are refused.
        flat_is_class: Whether a folder of nothing but pictures is one class, named after the folder.
    """
    if not place.exists():
        raise UserError(f"There is no folder or file {place}. Check the path.")
    options = ReadOptions(group, multi_label)
    if place.is_dir():
        files = SourceFolder(place, options, flat_is_class=flat_is_class).read()
    elif is_archive(place):
        files = _read_archive(place, options)
    elif place.suffix.lower() in YAML_ENDINGS:
        files = SourceFolder(place.parent, options, prefers_label_files=True).read()
    else:
        files = settle(_read_label_file(place, options), multi_label)
    if not files:
        raise NoLabels(f"{place} gives no picture a label. Label some of them first.")
    unused = list(
        dict.fromkeys(f"'{heading}'" for file in files for heading, _ in file.other_cells if heading)
    )
    if group and not any(file.group for file in files):
        others = f"Its other columns are {some_of(unused)}." if unused else "List the pictures in a table."
        raise UserError(f"{place} has no filled column '{group}' to group its pictures by. {others}")
    if unused:
        log.info("Passed over these columns of %s: %s.", place, some_of(unused))
    return files


class SourceFolder:
    """A folder of pictures, whose labels are in label files, or in the names of folders or files."""

    def __init__(
        self,
        root: Path,
        options: ReadOptions,
        *,
        flat_is_class: bool = False,
        prefers_label_files: bool = False,
        is_unpacked: bool = False,
    ) -> None:
        self._root, self._options = root, options
        self._flat_is_class, self._is_unpacked = flat_is_class, is_unpacked
        self._contents = folder_contents(root)
        self._photos = without_masks(root, self._contents.pictures)
        self._masks = sorted(set(self._contents.pictures) - set(self._photos))
        self._folders = telling_folders(self._photos)
        self._tables = possible_tables(self._contents.others)
        is_from_roboflow = any(table.endswith(ROBOFLOW_TABLE) for table in self._tables)
        has_class_folders = len(self._folders - {""}) > 1
        self._needs_label_files = prefers_label_files or is_from_roboflow or not has_class_folders

    def read(self) -> list[ListedFile]:
        stated = self._read_label_files()
        if stated.entries and self._beats_folders(stated):
            entries = self._from_label_files(stated)
        else:
            entries = self._from_paths()
        files = settle(entries, self._options.multi_label)
        masks = {portable(photo): mask for photo, mask in masks_of(self._photos, self._masks).items()}
        return [
            file._replace(mask=f"{self._root}/{masks[file.name]}") if file.name in masks else file
            for file in files
        ]

    def _read_label_files(self) -> StatedLabels:
        """Tables label whole pictures, so they come before annotations, unless they list only a few."""
        tables = self._read_tables()
        if self._labels_most(tables):
            return tables
        annotations = read_per_picture(self._root, self._photos, self._contents.others)
        if not self._labels_most(annotations):
            documents = read_documents_in(self._root, self._files_not_named_as_photos())
            annotations = max(documents, annotations, key=lambda stated: len(stated.entries))
        return max(tables, annotations, key=lambda stated: len(stated.entries))

    def _read_tables(self) -> StatedLabels:
        try:
            return read_tables_in(self._root, self._tables, self._options)
        except UserError as error:
            if isinstance(error, NotText) or self._needs_label_files or self._is_unpacked:
                raise
            log.warning("Passed over the tables in %s: %s", self._root, error)
            return StatedLabels([], [])

    def _beats_folders(self, stated: StatedLabels) -> bool:
        if self._needs_label_files:
            return True
        if not self._labels_most(stated):
            return False
        if self._options.group or (self._options.multi_label and not stated.is_doubtful):
            return True
        is_table = stated.files[0] in self._tables and not stated.files[0].lower().endswith(DOCUMENT_ENDINGS)
        if is_table and self._is_unpacked:
            return True  # it cannot be named
        if stated.is_doubtful or _are_named_by_folders(stated.entries):
            return False
        class_folders = sorted(self._folders - {""})
        if not is_table:
            # Annotations may only say where the object is, while the folders say of which kind.
            classes = {entry.labels for entry in stated.entries if entry.labels}
            return len(classes) >= len(class_folders) or _are_mixed_in_a_folder(stated.entries)
        if _are_mixed_in_a_folder(stated.entries):
            raise UserError(
                f"{self._root} holds folders that could be classes ({some_of(class_folders, 3)}), but "
                f"{stated.files[0]} labels their pictures otherwise. Name that table to use it, or move it "
                "away to use the folders."
            )
        return False

    def _labels_most(self, stated: StatedLabels) -> bool:
        labelled = {entry.name for entry in stated.entries if entry.labels is not None}
        return 2 * len(labelled) > len(self._photos)

    def _from_label_files(self, stated: StatedLabels) -> list[Entry]:
        log.info("Taking the labels from %s.", some_of(stated.files, 3))
        used = set(stated.files)
        self._contents._replace(
            others=[name for name in self._contents.others if name not in used]
        ).log_passed_over()
        located = [entry for entry in stated.entries if entry.labels is not None]
        listed = {entry.name for entry in located}
        unlisted = [name for name in map(portable, self._photos) if name not in listed]
        return located + [Entry(name, labels=None, path=name) for name in unlisted]

    def _from_paths(self) -> list[Entry]:
        root = self._root
        self._contents.log_passed_over()
        if not self._photos:
            raise UserError(
                f"{root} holds no pictures. Name a folder that has one folder of pictures per class."
            )
        folder_name = portable(root.resolve().name)
        holds_good_parts = any(map(is_good, self._folders - {""} or {folder_name}))
        entries = self._from_file_names() if len(self._folders) <= 1 and not holds_good_parts else []
        has_class_folders = any(self._folders) and not entries
        entries = entries or label_by_folders(root, self._photos, unwrap=self._is_unpacked)
        if self._flat_is_class and not self._folders and not any(entry.labels for entry in entries):
            entries = [entry._replace(labels=(folder_name,)) for entry in entries]
        classes = {entry.labels for entry in entries if entry.labels}
        self._name_unread_label_files(holds_good_parts or (len(classes) > 1 and has_class_folders))
        if not classes:
            raise UserError(
                f"The pictures in {root} are not in class folders. Put each class in a folder of its own, "
                "name the folder above, or list the pictures in a table of path and label."
            )
        return _without_shared_fillers(entries) if self._masks else entries

    def _from_file_names(self) -> list[Entry]:
        entries = label_by_file_names(self._root, self._photos)
        classes = sorted({label for entry in entries for label in entry.labels or ()})
        if classes:
            log.warning(
                "Taking the classes from the files' names in %s: %s. If the pictures are all of one class, "
                "call their folder 'good', or list them in a table.",
                self._root,
                some_of(classes),
            )
        return entries

    def _name_unread_label_files(self, folders_give_classes: bool) -> None:
        """Where the folders give no real classes, those files must be what holds the labels."""
        about_photos = set(self._contents.others) - set(self._files_not_named_as_photos())
        unread = [
            name
            for name in self._contents.others
            if _may_hold_labels(name) or (name in about_photos and name.lower().endswith(VAGUE_ENDINGS))
        ]
        if unread and not folders_give_classes:
            raise UserError(
                f"The pictures in {self._root} are not in class folders, and no labels could be read from "
                f"{some_of(unread, 3)}. Name that file to see why, or export the labels as CSV, COCO, YOLO "
                "or Pascal VOC. If it holds no labels, move it away."
            )
        if unread:
            log.warning(
                "Taking the labels from the folders' names in %s, and not from %s. To use a label file, "
                "name it.",
                self._root,
                some_of(unread, 3),
            )

    def _files_not_named_as_photos(self) -> list[str]:
        stems = {posixpath.basename(without_ending(photo)) for photo in self._photos}
        return [
            name for name in self._contents.others if posixpath.basename(without_ending(name)) not in stems
        ]


def _read_archive(archive: Path, options: ReadOptions) -> list[ListedFile]:
    folder = unpacked(archive)
    try:
        return SourceFolder(folder, options, is_unpacked=True).read()
    except UserError as error:
        raise type(error)(str(error).replace(str(folder), str(archive))) from error


def _read_label_file(file: Path, options: ReadOptions) -> list[Entry]:
    ending = file.suffix.lower()
    entries = read_document(file) if ending in DOCUMENT_ENDINGS else []
    if entries:
        return entries
    if ending in TABLE_ENDINGS:
        return read_table(file, options).entries
    raise UserError(
        f"{file} is neither a folder nor a table nor a zip. Name the folder of the pictures and their labels "
        "(unpack other archives first), or a table of path and label saved as 'CSV UTF-8' or .xlsx."
    )


def _may_hold_labels(name: str) -> bool:
    name = name.lower()
    if name.endswith(VAGUE_ENDINGS):
        return bool(LABEL_FILE_NAME.search(posixpath.basename(name)))
    return name.endswith(LABEL_FILE_ENDINGS) and "submission" not in name


def _are_named_by_folders(entries: Sequence[Entry]) -> bool:
    """Whether most pictures have their label in their folder's path."""
    labelled = [(entry.labels[0], posixpath.dirname(entry.name)) for entry in entries if entry.labels]
    named = sum(_is_in_path(label, folder) for label, folder in labelled)
    return 2 * named > len(labelled)


@functools.lru_cache(4096)
def _is_in_path(label: str, folder: str) -> bool:
    words = re.findall(r"[^\W_]+", label.casefold())
    return set(words) <= set(re.findall(r"[^\W_]+", folder.casefold()))


def _are_mixed_in_a_folder(entries: Sequence[Entry]) -> bool:
    pairs = {(posixpath.dirname(entry.name), entry.labels) for entry in entries if entry.labels}
    return len(pairs) > len({folder for folder, _ in pairs})


def _without_shared_fillers(entries: list[Entry]) -> list[Entry]:
    """`cat/images` beside `cat/masks` is the class `cat`."""
    classes = {entry.labels[0]: entry.labels[0].split("/") for entry in entries if entry.labels}
    shared = set.intersection(*map(set, classes.values()))
    fillers = set(filter(is_generic, shared))
    shorter = {
        label: "/".join(part for part in parts if part not in fillers) or label
        for label, parts in classes.items()
    }
    return [
        entry._replace(labels=(shorter[entry.labels[0]],)) if entry.labels else entry for entry in entries
    ]
