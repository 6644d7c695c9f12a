"""Model files from the Hugging Face hub: the only thing that surg uses the network for."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from surg.errors import SurgError
from surg.progress import log


@dataclass(frozen=True)
class Repo:
    """A model on the hub. Without a commit in `revision`, it is the copy here, else the newest."""

    id: str
    revision: str | None = None

    def local(self, *names: str) -> Path | None:
        """The first of `names` that is already downloaded. Never uses the network."""
        found = (_hub().try_to_load_from_cache(self.id, n, revision=self.revision) for n in names)
        try:
            return next((Path(path) for path in found if isinstance(path, str)), None)
        except _hub().errors.HFValidationError as error:
            raise SurgError(self._remedy(error)) from None

    def fetch(self, *names: str) -> Path:
        """The first of `names` that the model has, downloaded unless it is here already."""
        if path := self.local(*names):
            return path
        hub = _hub()
        for name in names:
            try:
                path = Path(hub.hf_hub_download(self.id, name, revision=self.revision))
            # A broken Xet transfer is a RuntimeError, and a proxy's faults are of many kinds.
            except Exception as error:
                if _is_absent(error):
                    continue
                raise SurgError(self._remedy(error)) from None
            log.info(f"Downloaded {name} of {self.id}")
            return path
        raise SurgError(
            f"The model hub has no {' or '.join(names)} for '{self.id}'. "
            "Check the name, or give a local copy with --weights."
        )

    def commit(self, name: str) -> str:
        """The commit that the file `name` comes from."""
        return self.fetch(name).parents[name.count("/")].name

    def _remedy(self, error: Exception) -> str:
        errors = _hub().errors
        if isinstance(error, errors.GatedRepoError):
            return (
                f"{self.id} is gated. Accept its licence at https://huggingface.co/{self.id}, then "
                "run `hf auth login` or set HF_TOKEN. Or give a local copy with --weights."
            )
        if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            return (
                f"'{self.id}' is neither a local path nor a model on the hub that you may read. "
                "Check the name; for a private or gated model, run `hf auth login`."
            )
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        return (
            f"{self.id} is not on this machine and could not be downloaded ({cause}). "
            "Check the connection, any proxy, the free disk space and HF_HUB_OFFLINE. Or run "
            "`surg backbones --download NAME` on a connected machine and copy its "
            f"Hugging Face cache to {_hub().constants.HF_HUB_CACHE}, or use --weights."
        )


INCEPTION = Repo("timm/inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c")


def _is_absent(error: Exception) -> bool:
    """Mirrors answer a bare 404, which the client reports as a failed connection."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    missing_repo = isinstance(error, _hub().errors.RepositoryNotFoundError)
    return response is not None and response.status_code == 404 and not missing_repo


def _hub() -> ModuleType:
    # The variable is read on import and reaches subprocesses; the constant covers earlier imports.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub
    import huggingface_hub.constants
    import huggingface_hub.errors

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    return huggingface_hub
