"""On the PYTHONPATH of a study's stages, this records the params and files that each reads, and if it imports torch."""

import atexit
import json
import os
import sys
from pathlib import Path

if stage := os.environ.get("DVC_STAGE"):
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]  # The stage's workers are not traced.
    from kinpipe.runtime import errors, params

    param_names, paths = set(), set()
    original_look_up, original_attach_filename = params.look_up_param, errors.attach_filename_to_os_error
    params.look_up_param = lambda sections, name: param_names.add(name) or original_look_up(sections, name)
    # pyarrow opens files without raising an audit event.
    errors.attach_filename_to_os_error = lambda path: paths.add(str(path)) or original_attach_filename(path)
    sys.addaudithook(lambda event, args: paths.add(str(args[0])) if event in ("open", "os.scandir") else None)

    @atexit.register
    def write_trace():
        trace = {"params": sorted(param_names), "files": sorted(paths), "torch": "torch" in sys.modules}
        Path(f"../trace-{stage.rpartition(':')[2].partition('@')[0]}.json").write_text(json.dumps(trace))
