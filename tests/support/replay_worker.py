"""Stands in for `setsolve solve` where a test concerns only the scene: copies the result in SETSOLVE_TEST_RESULT.

It writes its arguments, and the contents of its JSON input files, to call.json in the output directory.
"""

import json
import os
import shutil
import sys
from pathlib import Path

footage_path, *_ = (argument for argument in sys.argv[2:] if not argument.startswith("--"))
options = dict(argument.partition("=")[::2] for argument in sys.argv[2:] if argument.startswith("--"))
output_directory = Path(shutil.copytree(os.environ["SETSOLVE_TEST_RESULT"], options["--output"]))
documents = {
    name: json.loads(Path(options[name]).read_bytes()) for name in ("--align-to", "--tracks") if name in options
}
(output_directory / "call.json").write_text(json.dumps({"input": footage_path, **options, **documents}))
