"""Runs the command line with FakeMast3r as the network, slowed down so that a test can observe and interrupt it."""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from setsolve.inference.cli.main import main
from setsolve.inference.engines import selection
from setsolve.inference.engines.online3r.engine import Online3rEngine
from support.shots import SHOTS
from support.solving import build_fake_mast3r

PREDICTION_DELAY_S = 0.1


def select_fake_engine(*arguments, **options):
    movie_path = Path(next(argument for argument in sys.argv if argument.endswith(".mp4")))
    frame_count = len(json.loads((movie_path.parent / "truth.json").read_text())["poses"])
    shot_name = next(name for name, spec in SHOTS.items() if spec.frame_count == frame_count)
    network = build_fake_mast3r(shot_name, movie_path)
    predict_pair = network.predict_pair

    def predict_pair_with_delay(first, second):
        time.sleep(PREDICTION_DELAY_S)
        return predict_pair(first, second)

    network.predict_pair = predict_pair_with_delay
    return selection.EngineSelection(Online3rEngine(network), "A fake network runs.")


selection.select_engine = select_fake_engine
sys.exit(main())
