import gc
import os
import subprocess
import sys

from rctlib.support import startup


def threshold(program, environment):
    command = [sys.executable, "-c", f"import gc; {program}; print(gc.get_threshold())"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()


def test_our_own_processes_hurry_and_a_users_program_is_left_alone():
    users = {name: value for name, value in os.environ.items() if name != startup.OURS}
    assert threshold("import rctlib", users) == threshold("pass", users)
    assert threshold("import rctlib", os.environ) == str(gc.get_threshold()) != threshold("pass", users)


def test_a_file_that_a_users_code_left_open_is_still_written_at_exit(rct, tmp_path):
    (source := tmp_path / "mine.py").write_text("log = open('log', 'w')\ndef note(): log.write('kept')\nnote()")
    rct("work", "--with", source, cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "kept"
