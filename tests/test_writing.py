"""What goes wrong around a write: a kill, a full disk, a path that cannot be one."""

import errno
import io
import os

import pytest

import mxjit
from mxjit.cli import main
from mxjit.files import write_atomically
from tests.fitting.tables import quick_fit

LINE = {"x": [1, 2, 3], "y": [2, 4, 7]}


def test_a_later_write_removes_the_draft_that_a_killed_one_left(tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr("pathlib.Path.replace", lambda *arguments: None)
        killed.setattr("pathlib.Path.unlink", lambda *arguments, **options: None)
        write_atomically(tmp_path / "model", b"abandoned")
        (abandoned,) = tmp_path.iterdir()
        write_atomically(tmp_path / "model", b"still being written")
    (tmp_path / ".mxjit-notes.tmp").write_bytes(b"the user's")
    for old in (abandoned, tmp_path / ".mxjit-notes.tmp"):
        os.utime(old, (0, 0))
    write_atomically(tmp_path / "model", b"whole")
    assert {each.read_bytes() for each in tmp_path.iterdir()} == {b"whole", b"still being written", b"the user's"}


class FullDisk(io.RawIOBase):
    def writable(self):
        return True

    def write(self, content):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_full_disk_under_standard_output_is_one_line(rows, tmp_path, capsys, monkeypatch):
    quick_fit("y = a x", LINE).save(tmp_path / "line.mxjit")
    (tmp_path / "new.csv").write_text("x\n" + "1.5\n" * rows)
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BufferedWriter(FullDisk())))
    with pytest.raises(SystemExit, match="1"):
        main(["predict", str(tmp_path / "line.mxjit"), str(tmp_path / "new.csv")])
    assert capsys.readouterr().err == f"error: [Errno {errno.ENOSPC}] No space left on device\n"
    output.close()  # nothing is left over to fail again


def test_a_null_character_in_a_path_is_refused():
    fit = quick_fit("y = a x", LINE)
    for write in (fit.save, fit.export, lambda path: quick_fit("y = a x", LINE, solver="adam", checkpoint=path)):
        with pytest.raises(mxjit.Error, match="null character"):
            write("a\0b.py" if write == fit.export else "a\0b")
