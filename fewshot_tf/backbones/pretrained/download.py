"""Files from the model hub, and what to do when one does not arrive."""

import errno
from pathlib import Path

from fewshot_tf.backbones.registry import PRETRAINED
from pipelines.errors import UserError
from pipelines.progress import log

WEIGHTS_FILE, SHARD_INDEX_FILE = "model.safetensors", "model.safetensors.index.json"


class NoSuchHubFile(UserError):
    """The model is on the hub, and has no such file."""


def hub_file(name: str, file: str) -> Path:
    """A file of a listed backbone, or of `owner/model[@revision]`.

    Once the file is cached, or known to be missing, the network is never asked.
    """
    import huggingface_hub

    repository, revision = _place(name)
    missing = NoSuchHubFile(f"{repository} has no {file}. Name a DINOv2, SigLIP or ViT model, as published.")
    cached = huggingface_hub.try_to_load_from_cache(repo_id=repository, filename=file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    if cached is not None:  # the client's note that the hub lacks it
        raise missing
    size = f" ({PRETRAINED[name].megabytes:,} MB)" if name in PRETRAINED and file == WEIGHTS_FILE else ""
    log.info("Downloading %s of %s%s from huggingface.co; this happens once.", file, repository, size)
    try:
        return Path(huggingface_hub.hf_hub_download(repo_id=repository, filename=file, revision=revision))
    except huggingface_hub.errors.RemoteEntryNotFoundError as error:
        raise missing from error
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        advice = _advice(error, repository, revision, file)
        raise UserError(f"{file} of {repository}{size} could not be downloaded: {advice}") from error


def optional_hub_file(name: str, file: str) -> Path | None:
    """None if the model has no such file. Any other failure is an error."""
    try:
        return hub_file(name, file)
    except NoSuchHubFile:
        return None


def hub_weights(name: str) -> Path:
    weights = optional_hub_file(name, WEIGHTS_FILE)
    if weights:
        return weights
    repository, _ = _place(name)
    raise not_one_weights_file(repository, is_sharded=bool(optional_hub_file(name, SHARD_INDEX_FILE)))


def not_one_weights_file(model: str, is_sharded: bool) -> UserError:
    """The error for a model, on the hub or in a folder, whose weights have another form."""
    form = (
        "split into shards" if is_sharded else f"not in a {WEIGHTS_FILE}, and pickled ones are never loaded"
    )
    return UserError(
        f"The weights of {model} are {form}. Save them as one file with transformers, "
        f"AutoModel.from_pretrained({model!r}).save_pretrained(FOLDER, max_shard_size='100GB'), copy the "
        "model's preprocessor_config.json beside them, and pass `backbone=FOLDER`."
    )


def is_cached(name: str, file: str) -> bool:
    import huggingface_hub

    repository, revision = _place(name)
    cached = huggingface_hub.try_to_load_from_cache(repo_id=repository, filename=file, revision=revision)
    return isinstance(cached, str)


def _place(name: str) -> tuple[str, str]:
    """The repository and the revision."""
    if name in PRETRAINED:
        return PRETRAINED[name].repository, PRETRAINED[name].revision
    repository, _, revision = name.partition("@")
    return repository, revision or "main"


def _advice(error: Exception, repository: str, revision: str, file: str) -> str:
    """The cause of a failed download, and its remedy."""
    from huggingface_hub import constants, errors

    page = f"https://huggingface.co/{repository}"
    by_hand = (
        f"on a machine that reaches the hub, save {page}/resolve/{revision}/{file} into a folder, "
        "copy that here and pass `init=FOLDER`."
    )
    another_cache = "set HF_HUB_CACHE to a folder on another disk"
    # A failure to ask about a file is raised as a miss in the cache, with the failure as its cause.
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    error_number = getattr(error, "errno", None)

    if isinstance(cause, errors.GatedRepoError):
        return f"the model is gated. Accept its terms at {page}, and log in with: hf auth login"
    if isinstance(cause, errors.RepositoryNotFoundError):
        return "the hub has no such model. Check the name. If it is private, log in with: hf auth login"
    if isinstance(cause, errors.RevisionNotFoundError):
        return f"it has no revision {revision!r}. Check what follows the @."
    # The hub's native downloader gives the system's words, but not its number.
    if error_number in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error):
        return f"the disk that holds {constants.HF_HUB_CACHE} is full. Free some space, or {another_cache}."
    if error_number in (errno.EACCES, errno.EROFS):
        return f"{constants.HF_HUB_CACHE} cannot be written. Allow that, or {another_cache}."
    if isinstance(cause, errors.HfHubHTTPError):
        return f"the hub answered with status {cause.response.status_code}. Try again later; or, {by_hand}"
    if isinstance(cause, errors.OfflineModeIsEnabled):
        return f"HF_HUB_OFFLINE is set. Unset it; or, {by_hand}"
    return f"the hub cannot be reached ({type(cause or error).__name__}). Check the network; or, {by_hand}"
