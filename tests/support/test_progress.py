import subprocess
import sys


def test_a_bar_leaves_no_process_for_a_kernel_to_wait_on():
    code = """
import psutil
from rctlib.support import progress
with progress.resumable("a loop", 3, None) as steps:
    print(sum(steps), len(psutil.Process().children()))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == ["3", "0"]
