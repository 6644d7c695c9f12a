"""Decoding only the packets that are needed gives the frames of a full decoding."""

import av
import numpy as np
import pytest
from support.videos import ffmpeg, write_video

from surg.errors import SurgError
from surg.extract.decode import reading, sparse
from surg.extract.decode.footage import Footage
from surg.extract.decode.recording import Recording
from surg.extract.decode.thinning import Thinning
from surg.video import Decoding, Video

X264 = "-c:v libx264 -preset veryfast -x264-params scenecut=0:b-adapt=0:keyint=12"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=12"
REGULAR = {
    "closed.mp4": X264,
    "no-b-frames.mp4": f"{X264}:bframes=0",
    "open.mp4": f"{X264}:open-gop=1",
    "broadcast.ts": X264,
    "late.mp4": f"{X264} -output_ts_offset 7.5",
    "variable.mkv": f"{X264} -vf setpts=N*N/(50*TB)+PTS -vsync vfr",
    "hevc-open.mp4": X265,
    "hevc-layers.mp4": f"{X265}:temporal-layers=1",
}
IRREGULAR = {
    "no-stamps.avi": X264,
    "interlaced.mp4": f"{X264}:interlaced=1",
    "refreshed.mp4": f"{X264}:intra-refresh=1",
    "bare.h264": X264,
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    kinds = REGULAR | IRREGULAR
    outputs = [part for name, how in kinds.items() for part in (*how.split(), folder / name)]
    ffmpeg("-i", write_video(folder / "plain.mp4", count=60), *outputs)
    ffmpeg("-ss", "0.3", "-i", folder / "closed.mp4", "-c", "copy", folder / "edit-list.mp4")
    # Stamped in the order of decoding, as when a bare stream is copied into a container.
    ffmpeg("-i", folder / "bare.h264", "-c", "copy", folder / "careless.mp4")
    (folder / "joined.ts").write_bytes(2 * (folder / "broadcast.ts").read_bytes())
    return folder


def read(path, thinning=None, **view):
    video = Video("a", (path,), **view)
    return list(reading.read(video, Decoding(), thinning, Recording(video, 2, lambda: None)))


@pytest.mark.parametrize(
    "name", [*REGULAR, "edit-list.mp4", *IRREGULAR, "careless.mp4", "joined.ts"]
)
def test_any_frames_are_those_of_a_full_decoding(clips, monkeypatch, name):
    whole = read(clips / name)
    if name in (*REGULAR, "edit-list.mp4"):
        monkeypatch.delattr(Footage, "intact_frames")
    rng = np.random.default_rng(0)
    for count in (1, 1, 2, 3, 5, 20):
        numbers = sorted(rng.choice(len(whole), count, replace=False).tolist())
        np.testing.assert_equal(
            read(clips / name, numbers=tuple(numbers)), [whole[number] for number in numbers]
        )
    thinning = Thinning([2], step_rate=1.5)
    kept = read(clips / name, thinning, trim=(0.5, 9))
    assert 3 < len(kept) < len(whole) / 2
    np.testing.assert_equal(kept, [whole[number] for number, _, _ in kept])


def test_a_frame_needs_the_packets_back_to_the_key_frame_shown_before_it():
    # The second group is open: 4 and 5 follow its key frame in the file, and are shown before it.
    stamps = np.array([0, 3, 1, 2, 6, 4, 5, 9, 7, 8])
    index = sparse.PacketIndex(stamps, np.isin(stamps, [0, 6]), np.ones(10, bool), stamps < 0)
    for wanted, needed in [({3}, [0, 3]), ({4}, [0, 3, 1, 2, 6, 4]), ({0, 9}, [0, 6, 4, 5, 9])]:
        assert stamps[index.needed_for(wanted)].tolist() == needed


def test_damage_is_found_among_the_packets_that_are_needed(clips, tmp_path):
    with av.open(clips / "no-b-frames.mp4") as container:
        packet = list(container.demux())[15]
    data = bytearray((clips / "no-b-frames.mp4").read_bytes())
    data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path = tmp_path / "damaged.mp4"
    path.write_bytes(data)
    elsewhere = (13, 30)
    np.testing.assert_equal(
        read(path, numbers=elsewhere), read(clips / "no-b-frames.mp4", numbers=elsewhere)
    )
    with pytest.raises(SurgError, match="damaged"):
        read(path, numbers=(13, 17))
