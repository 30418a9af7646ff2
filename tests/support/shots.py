"""The synthetic shots that the tests and the benchmarks solve, by name."""

from setsolve.inference.evaluation.synthetic.shots import ShotSpec

SHOTS = {
    "dolly": ShotSpec("dolly", seed=21),
    "orbit": ShotSpec("orbit", seed=22),
    "portrait": ShotSpec("truck", size=(720, 1280), seed=23),
    "barrel": ShotSpec("orbit", focal_ratio=0.6, k1=-0.15, k2=0.03, seed=24),
    "pan": ShotSpec("pan", size=(960, 540), frame_count=32, seed=25),
    "locked": ShotSpec("locked", size=(640, 360), frame_count=24, moving_box_size_m=0.6, seed=26),
    "zoom": ShotSpec("truck", size=(960, 540), frame_count=36, focal_ratio=0.7, zoom_ratio=2.0, seed=27),
    "moving_object": ShotSpec("truck", moving_box_size_m=1.1, seed=28),
    "crowd": ShotSpec("orbit", size=(640, 360), frame_count=32, pedestrian_count=5, path_scale=0.7, seed=33),
    "rolling": ShotSpec("truck", size=(640, 360), frame_count=40, shake_deg=1.0, readout_ms=20, seed=34),
    "rolling_pan": ShotSpec(
        "pan", size=(480, 270), frame_count=20, path_scale=0.6, shake_deg=1.0, readout_ms=25, seed=40
    ),
    "takeover": ShotSpec("truck", size=(480, 270), frame_count=16, path_scale=0.5, moving_box_size_m=1.75, seed=42),
    "stabilised": ShotSpec("dolly", size=(640, 360), frame_count=32, stabilizer_shift_ratio=0.02, seed=35),
    "anamorphic": ShotSpec(
        "orbit", size=(480, 360), frame_count=24, focal_ratio=1.2, k1=-0.05, pixel_aspect=2, seed=36
    ),
    "pan_then_truck": ShotSpec("pan_then_truck", size=(640, 360), frame_count=40, seed=37),
    "wide": ShotSpec(
        "walk", size=(640, 360), frame_count=24, focal_ratio=0.45, k1=-0.2, k2=0.04, path_scale=0.6, seed=38
    ),
    "dolly_zoom": ShotSpec("dolly", size=(640, 360), frame_count=32, focal_ratio=0.7, zoom_ratio=2.0, seed=39),
    "circle": ShotSpec("orbit", size=(480, 270), frame_count=160, path_scale=7.4, seed=30),
    "loop": ShotSpec("walk", size=(480, 270), frame_count=500, path_scale=7.4, seed=31),
    "fast_loop": ShotSpec("walk", size=(480, 270), frame_count=200, path_scale=7.4, seed=31),
    "small_portrait": ShotSpec("truck", size=(360, 640), frame_count=12, path_scale=0.4, seed=23),
    "stroll": ShotSpec("walk", size=(480, 270), frame_count=90, path_scale=1.6, seed=32),
    "skyline": ShotSpec("truck", size=(480, 270), frame_count=10, path_scale=0.4, visibility_m=400, seed=43),
    "small": ShotSpec("orbit", size=(480, 270), frame_count=16, k1=-0.08, path_scale=0.4, seed=29),
}
