"""Training the jobs that are not finished. Several processes may share one output folder."""

import gc
from pathlib import Path

from fewshot_tf.reproduction.jobs import Job
from fewshot_tf.runs.folder import Busy, records_for
from fewshot_tf.training.run import run_unless_finished
from fewshot_tf.training.samplers import make_samplers
from pipelines.errors import UserError
from pipelines.progress import log


def refuse_unfit_data(jobs: list[Job], sources: dict[str, str], out: Path) -> None:
    """Before any hours are spent: the data is readable, large enough, and what earlier runs had."""
    configs = {job: job.placed(sources[job.benchmark], out) for job in jobs}
    alike = {(config.data, config.framing, config.split_seed): config for config in configs.values()}
    opened = {key: records_for(config) for key, config in alike.items()}
    for job, config in configs.items():
        records = opened[config.data, config.framing, config.split_seed]
        make_samplers(config, records)
        for each in filter(None, (job.pretraining, job)):
            each.folder(out).refuse_changed("data", records.digest, f"`data={config.data}`")


def run_jobs(jobs: list[Job], sources: dict[str, str], out: Path) -> dict[str, str]:
    """Return the error of each job that failed, by its name; one failure does not stop the rest."""
    left = [job for job in dict.fromkeys(jobs) if not job.folder(out).results_file.exists()]
    failures = {}
    for wait in (False, True):  # first whatever no other process is training
        for job in list(left):
            log.info("%s; %d to go.", job.name, len(left))
            try:
                _run(job, sources[job.benchmark], out, wait)
            except Busy:
                continue
            except UserError as error:
                log.warning("%s failed, and the others go on. %s", job.name, error)
                failures[job.name] = str(error)
            left.remove(job)
    return failures


def _run(job: Job, data: str, out: Path, wait: bool) -> None:
    for each in dict.fromkeys(filter(None, (job.pretraining, job))):
        folder = each.folder(out)
        if not folder.results_file.exists():
            run_unless_finished(each.placed(data, out), folder, export=False, wait=wait)
            _free_graphs()


def _free_graphs() -> None:
    import keras

    keras.backend.clear_session()
    gc.collect()
