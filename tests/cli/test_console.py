import time

from finelocus.cli import console


def test_progress_is_shown_only_for_work_that_lasts(capsys, monkeypatch):
    with console.progress("Reading"):
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(console, "QUIET_SECONDS", 0.001)
    shown, deadline = "", time.monotonic() + 60
    with console.progress("Reading") as status:
        status.step("Fitting loci")
        status(3, 1200)
        while "Fitting loci: 3 of 1,200" not in shown and time.monotonic() < deadline:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert "Fitting loci: 3 of 1,200" in shown
