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
