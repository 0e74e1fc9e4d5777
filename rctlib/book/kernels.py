"""Kernels for a process that runs many notebooks, on Linux.

Each is a process of its own, forked from a server that has imported the large libraries once.
"""

import multiprocessing
import os
import threading
from multiprocessing.context import ForkServerProcess
from typing import Any

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

PRELOADED = ["rctlib", "torch", "seaborn", "ipywidgets", "ipykernel.kernelapp", "matplotlib.backends.backend_pdf"]


class _Kernel(ForkServerProcess):
    """A kernel, with as much of `subprocess.Popen` as Jupyter calls."""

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


class Forking(AsyncKernelManager):
    """A `kernel_manager_class` for papermill."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.provisioner = _Provisioner(kernel_spec=self.kernel_spec, parent=self)
