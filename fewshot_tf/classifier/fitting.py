"""From labelled pictures to a head: reading, embedding, trying tiles, and fine-tuning.

What can be refused is refused before a backbone is loaded.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fewshot_tf.classifier.data.examples import ExampleSet, ReadPictures, check_counts, read_examples
from fewshot_tf.classifier.data.groups import with_found_groups
from fewshot_tf.classifier.data.labels import LabelledPicture
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.source import BackboneSource
from fewshot_tf.classifier.head.good_class import named_good_class
from fewshot_tf.classifier.head.heads import AUTO, Head, LinearHead, MultiLabelHead
from fewshot_tf.classifier.head.leaving_out import idle_backbone, is_as_good, without_backbone
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.report import FitReport
from fewshot_tf.classifier.head.review import ReviewRule
from pipelines.errors import UserError
from pipelines.framing import Framing, WholeFraming
from pipelines.pictures import picture_size
from pipelines.progress import log

# Tiles take five to ten times as long, so they are tried only on few examples that leave room to gain.
MOST_TO_TRY_TILES = 150
ACCURACY_TO_TRY_TILES = 0.85
LEAST_MISTAKES_SPARED = 3
MOST_VIEWS_WITH_PATCHES = 1000
LEAST_SHARE_CUT = 0.02


class ClassifierParts(NamedTuple):
    """The arguments of `Classifier`."""

    encoder: Encoder
    example_set: ExampleSet
    head: Head
    options: FitOptions
    report: FitReport
    review_rule: ReviewRule | None = None


def fit_examples(
    encoder: Encoder, examples: ExampleSet, options: FitOptions, may_download: bool = True
) -> ClassifierParts:
    """Fit a head to examples that are embedded. Reading new names may need the text tower's files."""
    from fewshot_tf.classifier.head.fit import fit_head  # it imports SciPy, which predicting does not need

    if options.multi_label:
        examples = examples.with_labels_joined()
    examples = examples.in_order()
    options = options.with_names_read(examples, encoder, may_download)
    head, report = fit_head(examples, encoder.layout, options)
    return ClassifierParts(encoder, examples, head, options, report)


def fit_pictures(
    source: BackboneSource,
    listed: Sequence[LabelledPicture],
    options: FitOptions,
    *,
    encoder: Encoder | None = None,
    skip_unreadable: bool = False,
    try_tiles: bool = True,
    finetune: bool = False,
) -> ClassifierParts:
    """Learn all of `listed`. An `encoder` of the same source spares loading its backbones again."""
    labels = [labelled.label for labelled in listed]
    is_one_class = len({*options.named_classes, *labels}) == 1
    if finetune:
        _check_can_finetune(source, is_one_class)
    if source.crop is not None:
        warn_if_not_cropped(listed, source.framing)
    given_source = source
    if options.multi_label:
        source = _with_patches(source, len(listed))
    elif is_one_class or (named_good_class(labels) and options.head == AUTO and not finetune):
        source = source.for_inspection(len(listed), try_tiles)
    read = read_examples(listed, source.framing, skip_unreadable, options.named_classes)
    if encoder is None or source is not given_source:
        encoder = Encoder.of(source, like=encoder)
    if source.patches and not options.multi_label:
        from fewshot_tf.classifier.features.blemishes import blemish_direction  # it imports SciPy

        encoder.layout = encoder.layout._replace(blemish_direction=blemish_direction(encoder))
    parts = fit_read_pictures(encoder, read, options)

    warnings = []
    finer = source.finer() if try_tiles and _has_room_to_gain(parts.head) else None
    if finer and len(read.listed) > MOST_TO_TRY_TILES:
        warnings.append(
            f"The pictures have more detail than was read. If it matters, try `tiles={min(finer.grid)}`."
        )
    elif finer:
        log.info("Trying %d × %d tiles, in case small details matter; `tiles=1` skips this.", *finer.grid)
        if options.multi_label:
            finer = _with_patches(finer, len(listed))
        finer_read = read_examples(read.listed, finer.framing, skip_unreadable)
        tiled = fit_read_pictures(Encoder.of(finer, like=encoder), finer_read, parts.options)
        if _spares_enough(parts.head, tiled.head):
            parts, read, source = tiled, finer_read, finer
    first_report = parts.report
    source, parts = _without_idle_backbone(source, parts)
    if finetune:
        parts = _with_finetuning(source, parts, read)
    parts.report["embedded"] = first_report["embedded"]
    parts.report["found_groups"] = first_report["found_groups"]
    parts.report["warnings"] += warnings + _cut_off_warnings(source)
    return parts


def fit_read_pictures(
    encoder: Encoder, read: ReadPictures, options: FitOptions, earlier: ExampleSet | None = None
) -> ClassifierParts:
    """Embed the pictures, find their groups, and learn them, beside any `earlier` examples."""
    examples, embedded = encoder.embed_examples(read)
    if earlier is not None:
        examples = earlier.updated(examples)
        check_still_enough(examples, options, len(options.classes_of(earlier)))
    examples, found = with_found_groups(
        examples, read, encoder.framing, encoder.directions(examples.features)
    )
    parts = fit_examples(encoder, examples, options, may_download=earlier is None)
    parts.report["embedded"] = embedded
    parts.report["found_groups"] = found
    return parts


def labels_to_count(examples: ExampleSet, options: FitOptions) -> list[str]:
    """A label for each example, and one for each class that has none."""
    return [*examples.labels, *(set(options.named_classes) - set(examples.labels))]


def check_still_enough(examples: ExampleSet, options: FitOptions, classes_before: int) -> None:
    """A change must not turn a classifier of several classes into one of a lone class."""
    check_counts(labels_to_count(examples, options), least_classes=min(2, classes_before))


def warn_if_not_cropped(listed: Sequence[LabelledPicture], framing: Framing) -> None:
    """A picture of the input's very size is taken as framed, which defeats a crop that the caller chose."""
    if framing.crop == 1:
        return
    count = sum(picture_size(labelled.picture.content) == framing.shape for labelled in listed)
    if count:
        log.warning(
            "`crop` has no effect on %d of the %d examples: a picture that is already %s is taken as "
            "framed. Crop them yourself, or choose another `size`.",
            count,
            len(listed),
            f"{framing.size} × {framing.size}",
        )


def _with_patches(source: BackboneSource, picture_count: int) -> BackboneSource:
    """The source whose rows end with a picture's patches, unless those would take too much room."""
    views = picture_count * source.grid[0] * source.grid[1]
    return source._replace(patches=views <= MOST_VIEWS_WITH_PATCHES)


def _check_can_finetune(source: BackboneSource, is_one_class: bool) -> None:
    if is_one_class:
        raise UserError("Fine-tuning needs at least two classes. Drop `finetune`.")
    if not any(tower.checkpoint and tower.checkpoint.config for tower in source.towers):
        raise UserError(f"`finetune` trains a DINOv2, SigLIP or ViT, and {source.name} is none. Drop it.")


def _has_room_to_gain(head: Head) -> bool:
    if not isinstance(head, LinearHead | MultiLabelHead) or not len(head.held_out_right):
        return False
    return bool(head.held_out_right.mean() < ACCURACY_TO_TRY_TILES)


def _spares_enough(whole: Head, tiled: Head) -> bool:
    """Whether tiles spare a quarter of the held-out mistakes, and at least a few."""
    assert isinstance(whole, LinearHead | MultiLabelHead) and isinstance(tiled, LinearHead | MultiLabelHead)
    if not len(tiled.held_out_right):
        return False
    count = len(whole.held_out_right)
    mistakes = count - whole.held_out_right.sum()
    spared = round(count * (tiled.held_out_right.mean() - whole.held_out_right.mean()))
    return bool(spared >= max(LEAST_MISTAKES_SPARED, mistakes / 4))


def _without_idle_backbone(
    source: BackboneSource, full: ClassifierParts
) -> tuple[BackboneSource, ClassifierParts]:
    """Leave out a backbone of next to no weight, unless that costs accuracy, familiarity or the names."""
    idle = idle_backbone(full.head, full.encoder.layout)
    if idle is None or source.patches or not source.suits_runtime:
        return source, full
    rest = source.without(idle)
    if rest.framing != source.framing or (full.options.names and full.options.names.checkpoint.name == idle):
        return source, full
    examples = without_backbone(full.example_set, full.encoder.layout, idle)
    parts = fit_examples(Encoder.of(rest), examples, full.options)
    if not is_as_good(parts.head, parts.example_set, full.head, full.example_set):
        return source, full
    log.info("Leaving out %s, which adds nothing on these examples.", idle)
    return rest, parts


def _with_finetuning(source: BackboneSource, frozen: ClassifierParts, read: ReadPictures) -> ClassifierParts:
    from fewshot_tf.classifier.finetuning import finetuned

    encoder, examples, comparison = finetuned(
        source, frozen.encoder, frozen.example_set, read, frozen.options
    )
    if comparison is None:
        frozen.report["warnings"].append(
            "Nothing was fine-tuned, since too few examples could be held out to judge it."
        )
        return frozen
    parts = fit_examples(encoder, examples, frozen.options) if comparison["kept"] else frozen
    parts.report["finetune"] = comparison
    return parts


def _cut_off_warnings(source: BackboneSource) -> list[str]:
    framing, size = source.framing, source.typical_size
    if isinstance(framing, WholeFraming) or size in ((0, 0), framing.shape):
        return []
    share_cut = 1 - framing.crop**2 * min(size) / max(size)
    if share_cut < LEAST_SHARE_CUT:
        return []
    cause = "The run reads" if source.lone_run else "With a crop, it reads"
    return [f"{cause} a central square, which cuts off {share_cut:.0%} of a typical example."]
