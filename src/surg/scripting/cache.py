"""The cache that `surg.open_cache` gives."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surg.arguments import checked
from surg.cache import store
from surg.errors import SurgError
from surg.video import Video

if TYPE_CHECKING:
    from surg.scripting.adding import AddedFeatures


class StudyCache(store.Cache):
    @checked
    def add_features(
        self,
        name: str,
        features: Mapping[str, Any],
        *,
        sampler: str | None = None,
        rate: float | None = None,
        durations: Mapping[str, float] | None = None,
        fps: float | None = None,
    ) -> AddedFeatures:
        """Store features that were made elsewhere, by video id, to train as the backbone `name`.

        | `sampler`  | An array is (rows, width), with a row for |
        | "uniform"  | each of a clip's tokens, for ratings      |
        | "labelled" | each labelled frame                       |
        | "timeline" | each step, at `rate` steps a second       |

        Without it, the arrays' lengths decide. All that `name` held for that sampler is replaced.
        `durations` in seconds, and `fps`, are for videos that are neither on disk nor cached.
        """
        from surg.scripting.adding import add_features  # a reader need not import these
        from surg.workspace import load_study

        if self.path.name != "cache":
            raise SurgError(f"{self.path} is not the `cache` folder of a study. Open that one.")
        root = self.path.parent
        added = add_features(root, name, features, sampler, rate, durations or {}, fps)
        vars(self).clear()  # what it has read of the names and videos is out of date
        vars(self).update(vars(load_study(root)[1]))
        return added


def open_cache(path: str | Path, videos: Iterable[Video] = ()) -> StudyCache:
    """Open a study's `cache` folder; this needs no videos, weights or torch.

    Given the study's `videos`, entries of files that have changed since extraction are left out.
    """
    path = Path(path)
    is_to_be_filled = path.name == "cache" and path.with_name("surg.toml").exists()
    return StudyCache(path if is_to_be_filled else store.open_cache(path).path, videos)
