"""--verbose and --log-file."""

import json
import logging
import platform
import re
import shutil
import sys
import tomllib

import pytest

from setsolve.inference.cli.commands import COMMANDS
from setsolve.inference.cli.main import main
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.formats.result_directory import read_report
from support.files import read_directory_contents
from support.paths import RELEASE_DIRECTORIES, ROOT

SHORT_SOLVE_OPTIONS = ("--cameras-only", "--end=5")
stage_logger = logging.getLogger("setsolve.inference.test_stage")


@pytest.fixture
def run_fake_command(monkeypatch):
    """Runs `action` as the body of a command, in this process, and returns the exit status."""

    def run_action(action, *options):
        monkeypatch.setitem(COMMANDS, "cache", lambda arguments, progress: action() or "Done")
        return main(["cache", *map(str, options)])

    return run_action


def log_test_records():
    stage_logger.debug("debug record é镜头")
    stage_logger.warning("warning record")
    logging.getLogger("other_library").debug("foreign record")


def make_failing_action(error):
    def raise_error():
        raise error

    return raise_error


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_the_logging_options(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert {"--verbose", "--log-file"} <= set(capsys.readouterr().out.split())


def test_nothing_is_logged_by_default(run_fake_command, capsys):
    assert run_fake_command(log_test_records) == 0
    assert capsys.readouterr() == ("Done\n", "")


def test_verbose_logs_only_setsolve_records_and_only_to_stderr(run_fake_command, capsys):
    assert run_fake_command(log_test_records, "--verbose", "--progress=json") == 0
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout)["summary"] == "Done"
    assert "DEBUG setsolve.inference.test_stage: debug record" in stderr
    assert "foreign record" not in stderr
    package_logger = logging.getLogger("setsolve")
    assert (package_logger.handlers, package_logger.level, package_logger.propagate) == ([], logging.NOTSET, True)


@pytest.mark.parametrize("name", ["solve.log", "log.txt"])
def test_log_file_starts_with_the_invocation_and_is_appended_to(name, run_fake_command, tmp_path, capsys):
    log_path = tmp_path / "new directory" / name
    for _ in range(2):
        assert run_fake_command(log_test_records, "--log-file", log_path) == 0
    text = log_path.read_text("utf-8")
    first_line, second_line, *_ = text.splitlines()
    version = tomllib.loads((ROOT / "blender_manifest.toml").read_text())["version"]
    assert f"SetSolve {version}, Python {platform.python_version()}, {platform.platform()}" in first_line
    assert second_line.endswith(f"Arguments: cache --log-file '{log_path}'")
    assert text.count("debug record é镜头") == 2
    assert capsys.readouterr().err == ""


def test_undecodable_file_name_is_logged_escaped(run_fake_command, tmp_path):
    run_fake_command(lambda: stage_logger.info("%s", "caf\udce9.mov"), "--log-file", tmp_path / "a.log")
    assert r"caf\udce9.mov" in (tmp_path / "a.log").read_text("utf-8")


@pytest.mark.parametrize(("error", "exit_status"), [(SetSolveError("Bad input."), 1), (KeyboardInterrupt(), 130)])
def test_traceback_of_a_failure_goes_only_to_the_log(error, exit_status, run_fake_command, tmp_path, capsys):
    assert run_fake_command(make_failing_action(error), "--log-file", tmp_path / "a.log") == exit_status
    assert re.search(r"cache failed.*\nTraceback(?s:.*)in raise_error", (tmp_path / "a.log").read_text("utf-8"))
    assert capsys.readouterr().err.count("\n") == 1


def test_unexpected_exception_is_logged_without_secrets_and_propagates(run_fake_command, tmp_path):
    error = ValueError(f"Bearer secret1 hf_{'secret' * 6} https://user:secret2@hub.invalid/a?signature=secret3")
    with pytest.raises(ValueError, match="Bearer"):
        run_fake_command(make_failing_action(error), "--log-file", tmp_path / "a.log")
    assert "ValueError: Bearer *** *** https://***@hub.invalid/a?***\n" in (tmp_path / "a.log").read_text("utf-8")


@pytest.mark.parametrize(
    ("relative_path", "expected_message"),
    [
        (".", "cannot be written"),
        ("clip.mp4/a.log", "cannot be written"),
        ("clip.mp4", "is not a log"),
        ("report.json", "name of a result file"),
        ("new/points.ply", "name of a result file"),
    ],
)
def test_unusable_log_path_fails_before_the_command_and_modifies_nothing(
    relative_path, expected_message, run_fake_command, render_movie, tmp_path, capsys
):
    directory = shutil.copytree(RELEASE_DIRECTORIES[-1] / "result", tmp_path / "result")
    shutil.copy(render_movie("small"), directory)
    original_contents = read_directory_contents(directory)
    log_path = directory / relative_path
    assert run_fake_command(lambda: pytest.fail("The command ran."), "--log-file", log_path) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith(f"--log-file {log_path} ")
    assert expected_message in message
    assert read_directory_contents(directory) == original_contents


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_write_error_in_the_log_prints_one_warning_and_does_not_fail_the_command(run_fake_command, capsys):
    assert run_fake_command(log_test_records, "--log-file", "/dev/full") == 0
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("Warning: --log-file /dev/full is incomplete")


def test_batch_workers_log_to_the_same_destinations_with_the_same_job_hash(run_cli, render_movie, tmp_path):
    log_path = tmp_path / "batch.log"
    arguments = ("batch", render_movie("small"), "-o", tmp_path / "out", *SHORT_SOLVE_OPTIONS)
    logged_run = run_cli(*arguments, "--verbose", "--log-file", log_path)
    assert "1 solved" in logged_run.stdout
    job_record = f"Job {read_report(tmp_path / 'out' / 'clip').job_hash}: 5 frames"
    for text in (logged_run.stderr, log_path.read_text("utf-8")):
        assert text.count(job_record) == 1
        assert re.findall(r"Arguments: (\w+)", text) == ["batch", "solve"]

    silent_run = run_cli(*arguments)
    assert "1 skipped" in silent_run.stdout
    assert silent_run.stderr == ""


def test_job_template_omits_the_logging_options(tmp_path):
    arguments = ["batch", str(tmp_path / "a.mov"), f"--output={tmp_path}", *SHORT_SOLVE_OPTIONS]
    logging_options = ["--verbose", f"--log-file={tmp_path / 'a.log'}"]
    assert main([*arguments, f"--job-template={tmp_path / 'silent.json'}"]) == 0
    assert main([*arguments, f"--job-template={tmp_path / 'logged.json'}", *logging_options]) == 0
    assert (tmp_path / "logged.json").read_bytes() == (tmp_path / "silent.json").read_bytes()
