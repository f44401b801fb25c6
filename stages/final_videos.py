"""Train the pulse model for `kinpipe verify`."""

from pathlib import Path

from kinpipe.datasets.samples import Samples
from kinpipe.inference.video_training import PARAM_SECTIONS, train_final_video_model
from kinpipe.rppg.measures import load_measures
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.tables import read_table
from stages._common import get_foreach_item, get_param, run_stage


def main() -> None:
    """Write data/models/<name>.videos.safetensors."""
    videos = Samples.load(Path("data/clips.parquet"))
    links, _ = read_table(Path("data/links.parquet"))
    pulses = PulseWindows.load(Path("data/pulses.parquet"))
    measures = load_measures(Path("data/measures.parquet"))
    model = train_final_video_model(
        videos, links, pulses, measures, {section: get_param(section) for section in PARAM_SECTIONS}
    )
    output_path = Path(f"data/models/{get_foreach_item()}.videos.safetensors")
    model.save(output_path)
    print(f"Saved {output_path}: {model.format_held_out_results()}")
    if reason := model.get_withholding_reason():
        print(f"It gives no likelihood ratio, since {reason}.")


if __name__ == "__main__":
    run_stage(main)
