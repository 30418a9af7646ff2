"""One function per command. Each takes the parsed arguments and returns the summary to print.

Imports are deferred until a command runs, so that --help and argument validation are fast.
"""

import time
from argparse import Namespace
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.atomic_write import check_path_is_new, check_writable
from ..common.data_directory import get_adapter_directory, get_cache_directory, get_data_directory
from ..common.errors import SetSolveError, UnusableDeviceError
from ..common.progress import ProgressTracker, Stage
from ..formats.result_directory import read_result
from .arguments import format_logging_options, format_solve_options

if TYPE_CHECKING:
    from ..engines.selection import EngineName

_DOWNLOAD_STAGE = Stage("download", "Downloading")
_SELF_TEST_STAGE = Stage("check", "Testing the weights")
_EXPORT_STAGE = Stage("export", "Exporting")
_RENDER_STAGE = Stage("render", "Rendering")
_MAX_ADAPTER_STEM_LENGTH = 40


def _run_solve_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from .solve_command import solve_and_write_result

    report = solve_and_write_result(arguments, progress)
    if report is None:
        return "Skipped: this shot is already solved with these settings."
    lines = [
        report.engine_reason,
        *(f"Warning: {warning}" for warning in report.warnings),
        report.grade_description,
        f"Solved {report.format_summary()} into {arguments.output}",
    ]
    return "\n".join(filter(None, lines))


def _run_batch_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..pipeline.batch.job_template import write_job_template
    from ..pipeline.batch.runner import run_batch
    from ..pipeline.batch.shots import list_batch_shots

    shots = list_batch_shots(arguments.shots, arguments.output)
    solve_options = format_solve_options(arguments)
    if arguments.job_template:
        write_job_template(shots, solve_options, arguments.job_template)
        return f"Wrote {arguments.job_template} with {len(shots)} tasks"
    check_writable(arguments.output)
    worker_options = [*solve_options, *format_logging_options(arguments)]
    return run_batch(shots, worker_options, progress, inherit_stderr=arguments.verbose)


def _run_proxy_command(arguments: Namespace, progress: ProgressTracker) -> str:
    if arguments.output.suffix.lower() not in (".glb", ".npz"):
        raise SetSolveError(
            f"--output {arguments.output.name} is not a binary glTF file name. Use {arguments.output.stem}.glb"
        )
    check_path_is_new(arguments.output)
    result = read_result(arguments.result)
    from ..meshing.proxy import write_proxy

    mesh = write_proxy(result, arguments.output, arguments.faces, arguments.texture_size, progress)
    return f"Wrote {arguments.output} with {len(mesh.faces):,} faces"


def _run_export_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..export.formats import export_result

    progress.plan_stages({_EXPORT_STAGE: 1})
    with progress.run_stage(_EXPORT_STAGE) as report_progress:
        export_result(read_result(arguments.result), arguments.format, arguments.output, report_progress)
    return f"Wrote {arguments.output}"


def _run_cache_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..common.stage_cache import StageCache

    cache = StageCache(get_cache_directory(get_data_directory()))
    if arguments.clear:
        cache.evict_to_size(0)
    return f"The cache holds {cache.get_size_bytes() / 10**6:,.0f} MB in {cache.directory}"


def _run_tune_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..engines.selection import find_weights
    from ..media.loader import open_shot

    shots = [open_shot(path) for path in arguments.footage]
    weights_path, _ = find_weights("turbovggt", arguments.weights)
    adapter_directory = get_adapter_directory(get_data_directory()).absolute()
    footage_stem = arguments.footage[0].absolute().stem[:_MAX_ADAPTER_STEM_LENGTH]
    default_name = f"{footage_stem}-{time.strftime('%Y%m%d-%H%M%S')}.safetensors"
    adapter_path = arguments.output or adapter_directory / default_name
    from ..networks.devices import select_backend
    from ..tuning.job import tune_adapter
    from ..tuning.options import TuningOptions

    backend = select_backend(arguments.device, arguments.precision)
    options = TuningOptions(step_count=arguments.steps, sparsity_weight=arguments.sparsity)
    lines = [tune_adapter(shots, weights_path, adapter_path, backend, options, progress), f"Wrote {adapter_path}"]
    if adapter_path.absolute().parent != adapter_directory:
        lines.append(
            f"Select it with --adapter, or move it to {adapter_directory}, where it is selected automatically "
            "for the keyframe counts at which it beat the training-free schedule."
        )
    return "\n".join(lines)


def _run_check_command(arguments: Namespace, progress: ProgressTracker) -> str:
    progress.plan_stages({_SELF_TEST_STAGE: 1})
    return _test_weights(arguments.engine, arguments.weights, arguments, progress)


def _run_download_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..networks.weights.catalog import CATALOG
    from ..networks.weights.download import download_weights

    weights = CATALOG[arguments.name]
    if not arguments.accept_license:
        raise SetSolveError(
            f"{weights.title} is under the {weights.license_name}. {weights.license_terms} "
            f"Read it at {' and '.join(weights.page_urls)}, then repeat the command with --accept-licence."
        )
    progress.plan_stages({_DOWNLOAD_STAGE: 9, _SELF_TEST_STAGE: 1})
    with progress.run_stage(_DOWNLOAD_STAGE) as report_progress:
        paths = download_weights(weights, get_data_directory(), report_progress)
    if weights.engine is None:
        return _test_mask_weights(arguments, progress)
    return _test_weights(weights.engine, paths[0], arguments, progress)


def _run_device_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..pipeline import solve  # noqa: F401  Imports every dependency, which verifies the installation.

    if not find_spec("torch"):
        return "No torch: only the tracks engine can run"
    from ..networks.devices import describe_unused_gpu, select_backend

    try:
        backend = select_backend(arguments.device, arguments.precision)
        return " ".join(filter(None, [backend.describe_device(), describe_unused_gpu()]))
    except UnusableDeviceError as error:
        return f"No usable device for the networks. {error}"


def _run_render_command(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..evaluation.synthetic.shots import ShotSpec, SyntheticShot
    from ..evaluation.synthetic.writer import write_synthetic_shot

    if arguments.output.exists():
        raise SetSolveError(f"--output {arguments.output} already exists. Choose a new directory.")
    progress.plan_stages({_RENDER_STAGE: 1})
    with progress.run_stage(_RENDER_STAGE) as report_progress:
        shot = SyntheticShot(ShotSpec(arguments.move, seed=arguments.seed))
        movie_path = write_synthetic_shot(shot, arguments.output, report_progress)
    return f"Rendered {movie_path}"


def _test_weights(
    engine_name: "EngineName", weights_path: Path | None, arguments: Namespace, progress: ProgressTracker
) -> str:
    from ..engines.selection import EngineRequest, select_engine
    from ..pipeline.self_test import SELF_TEST_ROUTING_OPTIONS, run_self_test

    request = EngineRequest(
        engine_name, weights_path, arguments.device, arguments.precision, routing_options=SELF_TEST_ROUTING_OPTIONS
    )
    engine = select_engine(request, requires_network=True)
    assert engine.network is not None
    with progress.run_stage(_SELF_TEST_STAGE) as report_progress:
        outcome = run_self_test(engine.network, report_progress)
    if not outcome.has_passed:
        raise SetSolveError(
            f"The self-test failed, with errors of: {outcome.format_errors()}. {engine.reason} "
            "Try fp32 precision, or download the weights again."
        )
    return f"The self-test passed, with errors of: {outcome.format_errors()}. {engine.reason}"


def _test_mask_weights(arguments: Namespace, progress: ProgressTracker) -> str:
    from ..segmentation.selection import select_segmenter
    from ..segmentation.self_test import run_self_test

    segmenter = select_segmenter("on", arguments.device, arguments.precision)
    assert segmenter is not None
    with progress.run_stage(_SELF_TEST_STAGE):
        return run_self_test(segmenter)


COMMANDS: dict[str, Callable[[Namespace, ProgressTracker], str]] = {
    "solve": _run_solve_command,
    "batch": _run_batch_command,
    "proxy": _run_proxy_command,
    "export": _run_export_command,
    "cache": _run_cache_command,
    "tune": _run_tune_command,
    "check": _run_check_command,
    "download": _run_download_command,
    "device": _run_device_command,
    "render": _run_render_command,
}
