"""The argument parsers of all commands (docs/command-line.md)."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, get_args

from ..export.formats import ExportFormat
from ..geometry.intrinsics import FULL_FRAME_WIDTH_MM
from ..geometry.point_cloud import DEFAULT_MAX_POINT_COUNT
from ..networks.weights.catalog import CATALOG

Number = TypeVar("Number", int, float)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="setsolve", description="Footage in; a solved camera and a point cloud out.")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, *add_argument_groups: Callable[[ArgumentParser], None]) -> None:
        command_parser = subparsers.add_parser(name, help=summary)
        for add_arguments in (_add_common_options, *add_argument_groups):
            add_arguments(command_parser)

    add_command("solve", "solve a shot", _add_solve_options, _add_solve_arguments)
    add_command("batch", "solve many shots", _add_solve_options, _add_batch_arguments)
    add_command("proxy", "build a textured mesh from a result", _add_proxy_arguments)
    add_command("export", "convert a result for another tool", _add_export_arguments)
    add_command("tune", "train a compression adapter for turbovggt", _add_network_options, _add_tune_arguments)
    add_command("check", "test the weights on a rendered shot", _add_network_options, _add_check_arguments)
    add_command("device", "show the device that the networks would use", _add_device_options)
    add_command("cache", "show the size of the stage cache", _add_cache_arguments)
    add_command("download", "download weights, then test them", _add_device_options, _add_download_arguments)
    add_command("render", "render a synthetic shot with its ground truth", _add_render_arguments)
    return parser


def format_solve_options(arguments: Namespace) -> list[str]:
    """The solve options that differ from their defaults, as command-line arguments with absolute paths."""
    parser = ArgumentParser(add_help=False)
    _add_solve_options(parser)
    options = []
    for action in parser._actions:  # argparse has no public accessor.
        option = action.option_strings[-1]
        value = getattr(arguments, action.dest)
        if value == action.default:
            continue
        if value is True:
            options.append(option)
        else:
            options.append(f"{option}={value.absolute() if isinstance(value, Path) else value}")
    return options


def format_logging_options(arguments: Namespace) -> list[str]:
    """The options that make a child process log to the same destinations."""
    options = ["--verbose"] if arguments.verbose else []
    if arguments.log_file:
        options.append(f"--log-file={arguments.log_file.absolute()}")
    return options


def _add_common_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--progress", choices=("bar", "json", "none"), default="bar", help="json writes one event per line to stdout")
    add("--exit-with-parent", action="store_true", help="exit when stdin closes")
    add("--verbose", action="store_true", help="write a debug log to stderr, in place of the progress bar")
    add("--log-file", type=Path, metavar="PATH", help="append a debug log to this file")


def _add_device_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="auto", metavar="D", help="auto, cpu, cuda, cuda:N, xpu, xpu:N or mps")
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="auto")


def _add_network_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", type=Path, metavar="FILE", help="a VGGT or MASt3R safetensors file; by default the downloaded one")
    _add_device_options(parser)


def _add_solve_options(parser: ArgumentParser) -> None:
    """The options that determine a result. Their order is part of the job hash, so add new ones without reordering."""
    _add_network_options(parser)
    add = parser.add_argument
    add("--engine", choices=("auto", "turbovggt", "online3r", "tracks"), default="auto")
    add("--start", type=int, metavar="N", help="the first frame to solve; the clip's first frame is 1")
    add("--end", type=int, metavar="N", help="the last frame to solve")
    add("--kind", choices=("auto", "sequence", "photos"), default="auto", help="auto detects it from the images")
    add("--cameras-only", action="store_true", help="skip the dense cloud")
    add("--points", type=_parse_positive_int, default=DEFAULT_MAX_POINT_COUNT, metavar="N", help="maximum point count")
    add("--raw", action="store_true", help="output the network's unrefined prediction for every frame")
    add("--attention", choices=("auto", "dense"), default="auto", help="auto compresses attention on long shots")
    add("--adapter", type=Path, metavar="FILE", help="a compression adapter for turbovggt")
    add("--learning", action="store_true", help="let online3r tune its prompts to the scene")
    add("--focal-length", type=_parse_positive_float, metavar="MM", help="the focal length of a known, fixed lens")
    add(
        "--sensor-width",
        type=_parse_positive_float,
        default=FULL_FRAME_WIDTH_MM,
        metavar="MM",
        help="the length of the sensor's long side; %(default)g by default",
    )
    add("--lock-focal", action="store_true", help="hold the given or EXIF focal length constant")
    add("--pixel-aspect", type=_make_range_parser(0.25, 4.0), metavar="A", help="pixel width divided by pixel height")
    add("--motion", choices=("auto", "free", "tripod", "locked"), default="auto")
    add("--lens", choices=("auto", "fixed", "zoom"), default="auto")
    add("--shutter", choices=("auto", "global", "rolling"), default="auto")
    mask_group = parser.add_mutually_exclusive_group()
    mask_group.add_argument("--mask", type=Path, metavar="PATH", help="an image, sequence or movie; white is ignored")
    mask_group.add_argument("--alpha-mask", action="store_true", help="ignore the footage's transparent pixels")
    add("--invert-mask", action="store_true")
    add("--tracks", type=Path, metavar="FILE", help="manual tracks, as JSON")
    add("--align-to", type=Path, metavar="RESULT", help="align the world to that of a previous solve")
    add("--no-cache", action="store_true", help="neither read nor write the stage cache")
    add(
        "--auto-mask",
        choices=("auto", "on", "off"),
        default="auto",
        help="detect people, animals and vehicles; auto does if the weights are installed and the shot needs it",
    )


def _add_solve_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="a movie, a directory of images, or a file of a numbered sequence")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the result directory")
    add("--skip-finished", action="store_true", help="do nothing if DIR has a result of the same files and options")
    add("--cameras-first", type=Path, metavar="DIR", help="write a sparse result here before computing the dense cloud")
    add("--live", type=Path, metavar="DIR", help="write online3r's previews here while it runs")


def _add_batch_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("shots", type=Path, nargs="+", metavar="SHOT", help="as INPUT of solve, or a .txt file with one per line")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the parent of the shots' result directories")
    add("--job-template", type=Path, metavar="FILE", help="only write an Open Job Description template")


def _add_proxy_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT")
    add("-o", "--output", type=Path, required=True, metavar="FILE.glb")
    add("--faces", type=_make_range_parser(100, 500_000), default=20_000, metavar="N")
    add("--texture-size", type=_make_range_parser(256, 8192), default=2048, metavar="PX")


def _add_export_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT")
    add("format", choices=get_args(ExportFormat))
    add("-o", "--output", type=Path, required=True, metavar="PATH", help="a new file or directory")


def _add_tune_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("footage", type=Path, nargs="+", metavar="FOOTAGE", help="as INPUT of solve")
    add("-o", "--output", type=Path, metavar="ADAPTER", help="by default a new file in the data directory")
    add("--steps", type=_parse_positive_int, default=200, metavar="N")
    add("--sparsity", type=_parse_positive_float, default=0.01, metavar="W", help="a higher weight keeps fewer keys")


def _add_check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", choices=("auto", "turbovggt", "online3r"), default="auto")


def _add_cache_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true")


def _add_download_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=CATALOG)
    add("--accept-licence", dest="accept_license", action="store_true", help="without it, the licence is only shown")


def _add_render_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="a new directory")
    add("--move", choices=("orbit", "dolly", "truck", "walk", "pan", "locked"), default="orbit")
    add("--seed", type=int, default=0)


def _parse_number(text: str, number_type: type[Number]) -> Number:
    """argparse's message for a ValueError would name the parsing function."""
    try:
        return number_type(text)
    except ValueError:
        raise ArgumentTypeError(f"{text} is not {'an integer' if number_type is int else 'a number'}") from None


def _parse_positive_float(text: str) -> float:
    value = _parse_number(text, float)
    if not 0 < value < math.inf:
        raise ArgumentTypeError(f"{text} is not a finite number greater than 0")
    return value


def _parse_positive_int(text: str) -> int:
    _parse_positive_float(text)
    return _parse_number(text, int)


def _make_range_parser(minimum: Number, maximum: Number) -> Callable[[str], Number]:
    """The parser returns the type of `minimum`. Both bounds are inclusive."""

    def parse_in_range(text: str) -> Number:
        value = _parse_number(text, type(minimum))
        if not minimum <= value <= maximum:
            raise ArgumentTypeError(f"{text} is not between {minimum:,g} and {maximum:,g}")
        return value

    return parse_in_range
