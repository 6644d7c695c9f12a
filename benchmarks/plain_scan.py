"""CA-Frame as it is usually written: decord, then eager float32 InceptionV3 on every frame.

    python benchmarks/plain_scan.py VIDEO [--batch 8] [--channels-last] [--device cpu]

Prints the pool as JSON.
"""

import argparse

import decord
import timm
import torch


def load(device, channels_last):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0)
    model.eval().to(device, memory_format=layout)

    @torch.no_grad()
    def embed(pixels):
        batch = torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) / 127.5 - 1
        return torch.nn.functional.normalize(model(batch.contiguous(memory_format=layout))).cpu()

    return embed


def pool(batches, embed):
    keys, reference = [], None
    for number, features in enumerate(row for batch in batches for row in embed(batch)):
        if reference is None or 1 - features @ reference > 0.05:
            keys.append(number)
            reference = features
    return keys


def read(video, size):
    reader = decord.VideoReader(str(video), width=224, height=224)
    for start in range(0, len(reader), size):
        yield reader.get_batch(range(start, min(start + size, len(reader)))).asnumpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    print(pool(read(args.video, args.batch), load(args.device, args.channels_last)))
