"""Renders a synthetic face, and checks the heart rate that the installed `kinpipe` command finds in it."""

import json
import platform
import subprocess
from pathlib import Path

from kinpipe.datasets.synthetic.cohort import DemoParams, render_face_video

TOLERANCE_BPM = 3

true_bpm = render_face_video(Path("clip.mp4"), DemoParams(seconds=8), family=0, member=0, clip_index=0)
answer = subprocess.run(["kinpipe", "pulse", "clip.mp4", "--json"], check=True, stdout=subprocess.PIPE).stdout
found = json.loads(answer)
print(f"Python {platform.python_version()}: {found['bpm']} bpm in a synthetic clip of {true_bpm:.1f}")
assert abs(found["bpm"] - true_bpm) < TOLERANCE_BPM
