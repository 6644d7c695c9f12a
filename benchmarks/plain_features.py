"""A frame a second as a competent user would take it, with a peer decoder and the stock DINOv2.

python benchmarks/plain_features.py decord|torchcodec OUT VIDEO...
"""

import sys
from pathlib import Path

import numpy as np


def with_decord(video):
    import decord

    reader = decord.VideoReader(str(video), width=224, height=224)
    wanted = np.arange(0, len(reader), reader.get_avg_fps()).astype(int)
    return reader.get_batch(wanted).asnumpy()


def with_torchcodec(video):
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    reader = VideoDecoder(
        str(video), dimension_order="NHWC", num_ffmpeg_threads=0, transforms=[Resize((224, 224))]
    )
    wanted = np.arange(0, len(reader), reader.metadata.average_fps).astype(int)
    return reader.get_frames_at(wanted.tolist()).data.numpy()


PEERS = {"decord": with_decord, "torchcodec": with_torchcodec}

if __name__ == "__main__":
    import torch
    from transformers import AutoModel

    decoder, out, *videos = sys.argv[1:]
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    for video in map(Path, videos):
        frames = ((torch.from_numpy(PEERS[decoder](video)) / 255 - mean) / std).permute(0, 3, 1, 2)
        with torch.inference_mode():
            features = torch.cat([model(batch).pooler_output for batch in frames.split(8)])
        np.save(Path(out) / video.stem, features.numpy())
