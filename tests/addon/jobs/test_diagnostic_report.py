"""The report that Copy Diagnostics puts on the clipboard."""

from pathlib import Path, PureWindowsPath

import bpy
import pytest


@pytest.fixture
def build_report(load_module, preferences):
    preferences.get_data_directory().mkdir()
    return lambda: load_module("addon.jobs.diagnostic_report").build_diagnostic_report(preferences)


def test_report_redacts_secrets(build_report, preferences, monkeypatch):
    monkeypatch.setenv("STUDIO_API_KEY", "an-unusual-secret")
    (preferences.get_data_directory() / "setup.log").write_text(
        "401 for hf_aSecretThatMustNotBeKept\nhttps://user:p@ss@mirror.invalid/x?sig=abc\nkey an-unusual-secret\n"
    )
    report = build_report()
    assert bpy.app.version_string in report
    assert report.endswith("401 for ***\nhttps://***@mirror.invalid/x?***\nkey ***")
    assert bpy.ops.setsolve.copy_report() == bpy.ops.setsolve.clear_cache() == {"FINISHED"}


def test_report_redacts_every_spelling_of_the_home_directory(build_report, preferences, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: PureWindowsPath(r"C:\Users\José"))
    spellings = [r"C:\Users\José\a", str(OSError(2, "Not found", r"C:\Users\José\a")), "C:/Users/José/a"]
    (preferences.get_data_directory() / "solve.log").write_text("\n".join(spellings), "utf-8")
    report = build_report()
    assert "José" not in report and report.endswith("~/a")


def test_report_includes_the_redacted_tail_of_the_worker_log(build_report, preferences):
    lines = [f"line {number}" for number in range(1, 1000)] + [f"hf_aSecretThatMustNotBeKept in {Path.home()}"]
    (preferences.get_data_directory() / "worker.log").write_text("\n".join(lines), "utf-8")
    tail = build_report().partition("--- worker.log\n")[2].splitlines()
    assert tail == [*lines[700:-1], "*** in ~"]


@pytest.mark.newest_only
def test_worker_log_holds_only_the_last_job(build_report, preferences, render_movie):
    log_path = preferences.get_data_directory() / "worker.log"
    log_path.write_text("line from the previous job\n")
    bpy.ops.setsolve.solve(filepath=str(render_movie("small")), end=6, dense_cloud=False)
    log_text = log_path.read_text("utf-8")
    assert log_text.strip() and "previous job" not in log_text
    assert build_report().partition("--- worker.log\n")[2].strip()
