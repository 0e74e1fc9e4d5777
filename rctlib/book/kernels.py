"""How papermill's kernels start and end."""

import multiprocessing
import os
import sys
import threading
import uuid
from typing import Any

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from traitlets.config import Config

if sys.platform == "linux":
    from multiprocessing.context import ForkServerProcess as Process
else:
    from multiprocessing import Process

ARGUMENTS = [
    # The kernel keeps this process's terminal, so that progress appears there and not in the notebook.
    "--IPKernelApp.capture_fd_output=False",
    "--IPKernelApp.log_level=CRITICAL",
    "--HistoryManager.enabled=False",
    # At exit, ipykernel closes the output that its control thread may still be flushing, and then hangs.
    "--IPKernelApp.code_to_run=__import__('atexit').register(get_ipython().kernel.control_thread.join, 5);",
]
PRELOADED = ["rctlib", "torch", "seaborn", "ipywidgets", "ipykernel.kernelapp", "matplotlib.backends.backend_pdf"]


def options(many: bool) -> dict[str, Any]:
    """Papermill's options for one kernel. On Linux, one of `many` is forked from a server that has `PRELOADED`."""
    config = Config({"KernelManager": {"shutdown_wait_time": 120}})  # time to checkpoint after Ctrl-C
    if sys.platform == "linux":
        # A port that Jupyter has picked can be taken before the kernel binds it; this socket's name cannot.
        config.KernelManager.update(transport="ipc", ip=f"@rct-{uuid.uuid4().hex}")
        if many:
            config.NotebookClient.kernel_manager_class = _Manager
    return {"extra_arguments": list(ARGUMENTS), "config": config}


class _Kernel(Process):
    """A forked kernel, with as much of `subprocess.Popen` as Jupyter calls."""

    stdin = stdout = stderr = None

    def __init__(self, arguments: list[str], environment: dict[str, str]) -> None:
        super().__init__()
        self.arguments, self.environment = arguments, environment

    def run(self) -> None:
        import matplotlib
        from ipykernel.kernelapp import IPKernelApp

        os.environ.clear()  # the server's is that of the first launch
        os.environ |= self.environment
        matplotlib.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
        threading.Thread(target=_end_with_parent, daemon=True).start()
        IPKernelApp.launch_instance(self.arguments)

    def poll(self) -> int | None:
        return self.exitcode

    wait = poll  # Jupyter calls it once the process has ended

    def send_signal(self, number: int) -> None:
        if self.pid and self.is_alive():
            os.kill(self.pid, number)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class _Provisioner(LocalProvisioner):
    process: Any

    async def launch_kernel(self, cmd: list[str], **options: Any) -> KernelConnectionInfo:
        multiprocessing.set_forkserver_preload(PRELOADED)
        self.process = _Kernel(cmd[cmd.index("-f") :], dict(options["env"]))
        self.process.start()
        return self.connection_info


class _Manager(AsyncKernelManager):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.provisioner = _Provisioner(kernel_spec=self.kernel_spec, parent=self)
