"""`fit` from start to end. It refuses what it can before TensorFlow is imported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fewshot_tf.classifier.examples import Example, Labelled, check_counts, read_examples
from fewshot_tf.classifier.inputs import Named
from fewshot_tf.classifier.names import ClassNames, Names, given_words
from fewshot_tf.classifier.source import BackboneSource
from pipelines.errors import UserError
from pipelines.framing import WholeFraming
from pipelines.progress import log

if TYPE_CHECKING:
    from fewshot_tf.classifier.encoder import Encoder
    from fewshot_tf.classifier.fitted import Fitted

# Tiles take five to ten times as long, so they are tried only on few examples that leave room to gain.
MOST_TO_TRY_TILES, ACCURACY_TO_TRY_TILES, LEAST_MISTAKES_SPARED = 150, 85, 3
MOST_VIEWS_WITH_PATCHES, LEAST_SHARE_CUT = 1000, 0.02


def fit_to_names(source: BackboneSource, names: Names, head: str) -> "Fitted":
    class_names = _class_names(source, names, None)
    if not (class_names and class_names.words):
        raise UserError("There is nothing to learn from. Give examples, `names`, or both.")
    check_counts(list(class_names.words), least=2)

    from fewshot_tf.classifier.encoder import Encoder
    from fewshot_tf.classifier.fitted import Fitted

    encoder = Encoder.of(source)
    class_names = class_names.read(class_names.words, encoder)
    return Fitted.learn(encoder, [], encoder.embed_all([]), head, 0, names=class_names)


def fit_to_examples(
    source: BackboneSource,
    listed: Sequence[Labelled],
    head: str,
    names: Names,
    skip_unreadable: bool,
    may_tile: bool,
    finetune: bool,
) -> "Fitted":
    classes = sorted({one.label for one in listed})
    if len(classes) == 1:
        if finetune:
            raise UserError("Fine-tuning needs at least two classes. Drop `finetune`.")
        source = (may_tile and source.finer()) or source
        source = source._replace(
            patches=len(listed) * source.grid[0] * source.grid[1] <= MOST_VIEWS_WITH_PATCHES
        )
    if finetune and not any(tower.checkpoint and tower.checkpoint.config for tower in source.towers):
        raise UserError(f"`finetune` trains a DINOv2, SigLIP or ViT, and {source.name} is none. Drop it.")
    class_names = _class_names(source, names, classes)
    read = _read(listed, source, skip_unreadable)

    from fewshot_tf.classifier.encoder import Encoder

    encoder = Encoder.of(source)
    if class_names and len(classes) > 1:
        class_names = class_names.read(classes, encoder)
    fitted, advice = _learnt(encoder, read, head, class_names), []
    accuracy = fitted.report["accuracy"]
    if may_tile and (finer := source.finer()) and accuracy is not None and accuracy < ACCURACY_TO_TRY_TILES:
        if len(read) > MOST_TO_TRY_TILES:
            advice.append(
                f"The pictures have more detail than was read. If it matters, try `tiles={min(finer.grid)}`."
            )
        else:
            log.info("Trying %d × %d tiles, in case small details matter; `tiles=1` skips this.", *finer.grid)
            finer_read = _read([Labelled(one.label, named) for one, named in read], finer, skip_unreadable)
            tiled = _learnt(encoder.reframed(finer), finer_read, head, class_names)
            spared = (tiled.report["accuracy"] - accuracy) / 100 * fitted.report["held_out"]
            if spared >= max(
                LEAST_MISTAKES_SPARED - 0.1, (1 - accuracy / 100) * fitted.report["held_out"] / 4
            ):
                fitted, read, source = tiled, finer_read, finer
    if finetune:
        from fewshot_tf.classifier.finetuning import finetuned

        fitted = finetuned(fitted, [named for _, named in read])
    fitted.report["warnings"] += advice + _cut_off(source)
    return fitted


def _class_names(source: BackboneSource, names: Names, classes: Sequence[str] | None) -> ClassNames | None:
    words, checkpoint = given_words(names, classes), source.text_checkpoint
    if words and not checkpoint:
        raise UserError(f"{source.name} reads no text. Drop `names`, or add siglip2-base to `backbone`.")
    if words and checkpoint:
        checkpoint.tokenizer()
    return ClassNames(checkpoint, words, {}) if checkpoint and names is not False else None


def _read(
    listed: Sequence[Labelled], source: BackboneSource, skip_unreadable: bool
) -> list[tuple[Example, Named]]:
    """In the classifier's own order, so that the features need no second copy."""
    read = read_examples(listed, source.framing, skip_unreadable)
    return sorted(read, key=lambda pair: (pair[0].label, pair[0].digest))


def _learnt(
    encoder: "Encoder", read: Sequence[tuple[Example, Named]], head: str, names: ClassNames | None
) -> "Fitted":
    from fewshot_tf.classifier.fitted import Fitted

    features, embedded = encoder.embed_examples(read)
    return Fitted.learn(encoder, [example for example, _ in read], features, head, embedded, names=names)


def _cut_off(source: BackboneSource) -> list[str]:
    framing, size = source.framing, source.typical_size
    if isinstance(framing, WholeFraming) or size in ((0, 0), framing.shape):
        return []
    if (share := 1 - framing.crop**2 * min(size) / max(size)) < LEAST_SHARE_CUT:
        return []
    cause = "The run reads" if source.lone_run else "With a crop, it reads"
    return [f"{cause} a central square, which cuts off {share:.0%} of a typical example."]
