"""Making videos ready to play, for as long as a page is waiting for them."""

import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from surg.cache.levels import PLAYABLE
from surg.cache.sets import ensure_group
from surg.cache.store import Cache, file_stamp
from surg.errors import SurgError, plain_os_error
from surg.extract.decode import Playback, playback_of, write_playable
from surg.files import clear, digest, new_file
from surg.review.opened import code_of
from surg.video import Video

FORGOTTEN_AFTER = 2  # seconds without a request, after which a copy is given up


class _ForgottenError(Exception):
    pass


class Player:
    """One video on its way to the browser. When it is `done`, it has a `file` or an `error`."""

    def __init__(self, video: Video, copy: Path, must_copy: bool) -> None:
        self.playback: Playback | None = None
        self.share = 0.0  # of the copy that is made
        self.file: Path | None = None
        self.media_type, self.error = "video/mp4", ""
        self.done, self.asked_at = False, time.monotonic()
        threading.Thread(target=self._prepare, args=[video, copy, must_copy], daemon=True).start()

    def _prepare(self, video: Video, copy: Path, must_copy: bool) -> None:
        try:
            self.playback = playback = playback_of(video)
            if playback.media_type and not must_copy:
                self.file, self.media_type = video.path, playback.media_type
            else:
                if not copy.exists():
                    with suppress(_ForgottenError):
                        self._write(video, copy, playback.frames)
                self.file = copy
        except SurgError as error:
            self.error = str(error)
        except OSError as error:
            self.error = plain_os_error(error)
        finally:
            self.done = True

    def _write(self, video: Video, copy: Path, frames: int) -> None:
        Cache(copy.parents[1]).create()
        ensure_group(copy.parent, {})
        clear(copy.parent.glob(f"{code_of(video.id)}-*.mp4"))  # of what the file was before
        with new_file(copy) as draft, closing(write_playable(video, draft)) as counts:
            for count in counts:
                self.share = min(count / frames, 1) if frames else 0
                if time.monotonic() - self.asked_at > FORGOTTEN_AFTER:
                    raise _ForgottenError

    @property
    def is_spent(self) -> bool:
        """Its copy was given up or removed, or its error has been shown and may be mended."""
        if self.error:
            return time.monotonic() - self.asked_at > FORGOTTEN_AFTER
        return self.done and self.file is not None and not self.file.exists()


class Players:
    def __init__(self, root: Path) -> None:
        self._folder, self._lock = root / "cache" / PLAYABLE, threading.Lock()
        self._players: dict[tuple[Path, bool], Player] = {}

    def ask(self, video: Video, must_copy: bool = False) -> Player:
        """Ask again and again until it is done."""
        files = video.parts or [video.path]  # a folder's stamp stands for its many pictures
        made_from = digest([file_stamp(files), video.fps, video.stream_fps, video.trim])
        copy = self._folder / f"{code_of(video.id)}-{made_from}.mp4"
        with self._lock:
            player = self._players.get((copy, must_copy))
            if not player or player.is_spent:
                player = self._players[copy, must_copy] = Player(video, copy, must_copy)
            player.asked_at = time.monotonic()
        return player
