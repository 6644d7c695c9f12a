"""From videos and texts to cached features: decoding, key frames, encoders, the pipeline."""
