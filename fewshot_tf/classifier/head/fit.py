"""`fit_head`, the one way from examples to a head. `fit`, `add` and `label` all take it."""

import dataclasses
import functools

import numpy as np
from threadpoolctl import threadpool_limits

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.data.label_sets import check_label_sets
from fewshot_tf.classifier.data.labels import shown_labels
from fewshot_tf.classifier.features.layout import FeatureLayout, RunAdapter
from fewshot_tf.classifier.head.good_class import leading_class
from fewshot_tf.classifier.head.heads import AUTO, PENALTIES, Head, HeadChoice, NamesHead
from fewshot_tf.classifier.head.linear import LinearFit, NameVectors, fit_linear
from fewshot_tf.classifier.head.multi_label import fit_multi_label, multi_label_report
from fewshot_tf.classifier.head.one_class import fit_one_class
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.report import FitReport, linear_report, plain_report
from fewshot_tf.classifier.head.ridge import MOST_IN_FLOAT64
from pipelines.errors import UserError, some_of

ENOUGH_OF_ONE_CLASS = 20
# A logit that no picture's features can make up for.
IMPOSSIBLE = -1e9


def fit_head(examples: ExampleSet, layout: FeatureLayout, options: FitOptions) -> tuple[Head, FitReport]:
    """The head for these examples, with its columns in the order of `options.classes_of(examples)`."""
    classes = options.classes_of(examples)
    # Threads that wait for each other over small matrices take many times as long on a busy machine.
    with threadpool_limits(None if len(examples) > MOST_IN_FLOAT64 else 1):
        if options.multi_label:
            return _fit_to_label_sets(examples, layout, classes)
        if len(examples.classes) < len(classes):
            return _fit_to_names(examples, layout, options)
        # Here, only the encoder of an inspection gives patches.
        is_inspection = len(classes) == 1 or (layout.patch_count and options.head not in list(PENALTIES))
        good_class = leading_class(examples.labels) if is_inspection else None
        if good_class is not None:
            return _fit_to_good_class(examples, layout, good_class)
        names = _name_vectors(options, layout, classes)
        fit = _fit_to_classes(examples, layout, options, names)
    return fit.head, linear_report(fit, examples, layout, shown_labels(classes), names is not None)


def _fit_to_classes(
    examples: ExampleSet, layout: FeatureLayout, options: FitOptions, names: NameVectors | None
) -> LinearFit:
    labels = examples.label_numbers()
    features, adapter = _adapted(examples, layout)
    fold_features = None
    if adapter and adapter.treats_examples_apart:
        fold_features = functools.partial(_features_with_support, adapter, examples.features, labels)
    # The choice of a head of one class or of names says nothing about this one.
    is_idle_choice = isinstance(options.head, HeadChoice) and not options.head.weights
    fit = fit_linear(
        features,
        labels,
        layout.blocks,
        group_names=examples.groups,
        in_estimate=examples.in_estimate,
        head=AUTO if is_idle_choice else options.head,
        names=names,
        fold_features=fold_features,
    )
    return fit._replace(head=dataclasses.replace(fit.head, adapter=adapter))


def _fit_to_label_sets(
    examples: ExampleSet, layout: FeatureLayout, classes: list[str]
) -> tuple[Head, FitReport]:
    check_label_sets(examples.labels)
    features, adapter = _adapted(examples, layout)
    fit = fit_multi_label(features, examples, classes, layout)
    return dataclasses.replace(fit.head, adapter=adapter), multi_label_report(fit, examples, layout, classes)


def _fit_to_good_class(
    examples: ExampleSet, layout: FeatureLayout, good_class: str
) -> tuple[Head, FitReport]:
    features, adapter = _adapted(examples, layout)
    good_number = examples.classes.index(good_class)
    head = fit_one_class(features, examples.label_numbers(), good_number, layout, examples.groups)
    head = dataclasses.replace(head, adapter=adapter)
    label = shown_labels(examples.classes)[good_number]
    warnings = [f"There is one class, '{label}', so pictures unlike its examples are called unknown."]
    if head.class_count > 1:
        warnings = [
            f"Most examples are '{label}', so this is an inspection: a picture that differs from those gets "
            "the likeliest other class. For ordinary classes, fit with `head=ridge`."
        ]
    if len(head.example_rows) < ENOUGH_OF_ONE_CLASS:
        warnings.append(
            f"With under {ENOUGH_OF_ONE_CLASS} examples, the rate of false alarms is only a rough guide."
        )
    return head, plain_report(head, examples, layout, warnings)


def _fit_to_names(examples: ExampleSet, layout: FeatureLayout, options: FitOptions) -> tuple[Head, FitReport]:
    """Some classes have no example. Where two others have, the examples still tell those apart."""
    classes = options.classes_of(examples)
    bare = sorted(set(classes) - set(examples.classes))
    unread = options.names.unread(classes) if options.names else classes
    names = _name_vectors(options, layout, classes)
    if unread or not names:
        raise UserError(
            f"There is no example of {some_of(bare, 3)}, so the classifier goes by names, and it "
            f"cannot read {some_of(unread, 3)}. Add examples of every class."
        )
    name_kernel = np.zeros((layout.block_columns, len(classes)), np.float32)
    name_kernel[names.span] = names.kernel
    head = NamesHead(
        choice=HeadChoice("names"),
        mean=np.zeros(layout.block_columns, np.float32),
        scales=np.ones(layout.block_columns, np.float32),
        name_kernel=name_kernel,
        is_bare=np.ones(len(classes), np.float32),
        kernel=np.zeros_like(name_kernel),
        bias=np.full(len(classes), IMPOSSIBLE, np.float32),
    )
    if len(examples.classes) > 1:
        learnt_names = _name_vectors(options, layout, examples.classes)
        learnt = _fit_to_classes(examples, layout, options, learnt_names).head
        columns = [classes.index(label) for label in examples.classes]
        head.is_bare[columns] = 0
        head.kernel[:, columns] = learnt.kernel
        head.bias[columns] = learnt.bias
        head = dataclasses.replace(head, mean=learnt.mean, scales=learnt.scales)
    warning = (
        f"It goes by names: with no example of {some_of(bare, 3)}, nothing is estimated or called unknown."
    )
    return head, plain_report(head, examples, layout, [warning])


def _name_vectors(options: FitOptions, layout: FeatureLayout, classes: list[str]) -> NameVectors | None:
    kernel = options.names.kernel(classes) if options.names else None
    if options.names is None or kernel is None:
        return None
    return NameVectors(layout.output_span(options.names.checkpoint.name), kernel)


def _adapted(examples: ExampleSet, layout: FeatureLayout) -> tuple[np.ndarray, RunAdapter | None]:
    """The examples' features as a head sees new pictures', and the adapter that makes them so."""
    if not layout.adapter:
        return examples.features, None
    adapter = layout.adapter.with_support(examples.features, examples.label_numbers())
    return adapter.of_pictures(examples.features), adapter


def _features_with_support(
    adapter: RunAdapter, features: np.ndarray, labels: np.ndarray, is_support: np.ndarray
) -> np.ndarray:
    """Every example's features, where those of the mask are the support and the rest are new pictures."""
    adapter = adapter.with_support(features[is_support], labels[is_support])
    rows = adapter.of_pictures(features)
    rows[is_support] = adapter.of_examples(features[is_support], labels[is_support])
    return rows
