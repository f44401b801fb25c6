"""Time and peak GPU memory of one epoch of the Siamese VGG at its default size, on random pixels.

python -m benchmarks.vgg
"""

import sys

import torch

from benchmarks.training import measure_wall_seconds
from kinpipe.models.photo.vgg import VggParams
from kinpipe.models.photo.vgg_training import VggTrainer
from kinpipe.runtime.device import select_device

_PHOTO_COUNT = 2000
_WARM_UP_PAIR_COUNT = 128


def main() -> None:
    """Run the benchmark, and print its results."""
    if select_device().type == "cpu":
        print("The VGG benchmark is skipped: an epoch takes hours on a CPU.", file=sys.stderr)
        return
    params = VggParams()
    images = torch.randint(256, (_PHOTO_COUNT, params.input_px, params.input_px, 3), dtype=torch.uint8)
    trainer = VggTrainer(images.permute(0, 3, 1, 2), params, None)
    pairs = torch.randint(_PHOTO_COUNT, (2, params.pairs_per_epoch))
    labels = torch.arange(params.pairs_per_epoch, device=trainer.device) % 2.0
    trainer.train_epoch(0, pairs[:, :_WARM_UP_PAIR_COUNT], labels[:_WARM_UP_PAIR_COUNT])
    epoch_s = measure_wall_seconds(lambda: trainer.train_epoch(1, pairs, labels))
    print(
        f"VGG on {torch.cuda.get_device_name()}: {epoch_s:.1f} s for an epoch of {params.pairs_per_epoch} pairs, "
        f"{trainer.micro_batch_size} at a time; peak memory {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
    )


if __name__ == "__main__":
    main()
