"""A process for each engine, so that no engine meets another's thread pool or heap."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar, cast

from zimt.errors import ZimtError

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # they keep NumPy from its best kernels


class EngineError(ZimtError):
    """An engine raised an error, or its process died."""


class Worker:
    """Calls module-level functions in a process of its own, and starts another if that one dies."""

    def __init__(self, threads: int) -> None:
        self._environment = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
        self._environment |= dict.fromkeys(_THREAD_COUNTS, str(threads))
        self._environment |= {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        self._start()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
            self._process = subprocess.Popen(command, env=self._environment, pass_fds=[theirs.fileno()])
            self._channel = ours.makefile("rwb")

    def call(
        self, function: Callable[_Parameters, _Result], *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        try:
            _send(self._channel, (function, args, kwargs))
            fault, result = pickle.load(self._channel)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            status = self._process.wait()
            self.close()
            self._start()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise EngineError(f"the engine's process died: {cause}") from None
        if fault is not None:
            raise EngineError(fault)
        return cast(_Result, result)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(ConnectionError):  # a request to a dead process is still in the buffer
            self._channel.close()


@contextmanager
def start_workers(engines: Iterable[str], threads: int) -> Iterator[dict[str, Worker]]:
    with ExitStack() as stack:
        workers = {}
        for engine in engines:
            workers[engine] = Worker(threads)
            stack.callback(workers[engine].close)
        yield workers


def thread_count(asked: int | None) -> int:
    """Every engine is given the count that zimt would choose for itself."""
    from zimt_runtime.native import lib

    return asked or int(lib.zimt_usable_cpus())


def serve(descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends this process
    with socket.socket(fileno=descriptor) as connection, connection.makefile("rwb") as channel, suppress(EOFError):
        while True:
            _send(channel, _answer(*pickle.load(channel)))


def _answer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str | None, Any]:
    try:
        return None, function(*args, **kwargs)
    except ZimtError as error:
        return str(error), None
    except Exception as error:  # each peer has its own kinds
        return f"{type(error).__name__}: {error}", None


def _send(channel: Any, message: object) -> None:
    pickle.dump(message, channel, pickle.HIGHEST_PROTOCOL)
    channel.flush()
