"""A whole run. What can be refused is refused before anything is trained or written."""

from contextlib import nullcontext
from os import PathLike
from typing import Any

from fewshot_tf.config.cluster import read_cluster
from fewshot_tf.config.config import Config
from fewshot_tf.config.shipped_weights import refuse_missing_init
from fewshot_tf.runs.folder import Run, RunFolder, records_for
from fewshot_tf.runs.wording import LEAKING
from fewshot_tf.training.samplers import make_samplers
from pipelines.errors import UserError
from pipelines.progress import log


def train_run(config: Config, out: str | PathLike[str]) -> dict[str, Any]:
    """Prepare, pre-train, meta-train, test and export. Called again with the same arguments, it resumes.

    Args:
        config: the run's settings.
        out: the run folder.

    Returns:
        The content of `results.json`. Of several workers, all but the chief return `{}`.

    Examples:
        >>> config = fs.make_config(method="protonet", size=16, pretrain_steps=0, steps=0, episodes=20)
        >>> fs.train_run(config, "runs/untrained")["episodes"]
        20
    """
    return run_unless_finished(config, RunFolder(out))


def run_unless_finished(
    config: Config, folder: RunFolder, export: bool = True, wait: bool = False
) -> dict[str, Any]:
    """`export` adds the SavedModel, and `wait` waits for a process that holds the folder."""
    cluster = read_cluster()
    folder.refuse_if_foreign()
    planned = folder.resumable(config)
    refuse_missing_init(planned.init)
    records = records_for(planned)
    samplers = make_samplers(planned, records)
    with folder.claimed(wait) if cluster.is_chief else nullcontext():
        config = folder.resumable(config)  # again, since another process may have begun it meanwhile
        folder.refuse_changed(
            "data", records.digest, " or ".join(f"`data={source}`" for source in config.sources)
        )
        if cluster.workers == 1 and _is_finished(folder, config, export):  # other workers would wait for ever
            log.info("%s is already finished.", folder.path)
            return Run(folder.path).results
        if config.leaking:
            log.warning(LEAKING)

        from fewshot_tf.training.testing import train_and_test
        from fewshot_tf.training.trainer import Trainer
        from fewshot_tf.training.worker_group import plain_cluster_errors

        with plain_cluster_errors(cluster):
            trainer = Trainer(config, records, samplers, folder)
            results = train_and_test(trainer, export)
            trainer.workers.finish()
        return results


def _is_finished(folder: RunFolder, config: Config, export: bool) -> bool:
    if not (folder.results_file.exists() and folder.stored_config().steps == config.steps):
        return False
    from fewshot_tf.methods.model_file import load_model

    try:
        load_model(Run(folder.path).path)
    except UserError:
        return False
    return config.leaking or not export or folder.saved_model.exists()
