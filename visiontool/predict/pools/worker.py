"""A process that does the chunks that come down its pipe, and ends when that closes.

Unlike multiprocessing's, it does not run the caller's script again, hear Ctrl-C, or outlive a
parent that is killed.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any

from visiontool.core.console import notice
from visiontool.core.parallel import limit_cores
from visiontool.predict.pools.threads import Threads
from visiontool.predict.work import Outcome, Step, Work


class Worker:
    """The parent's end, for one thread at a time. Once the process is lost, answers are None."""

    def __init__(self) -> None:
        self._lost = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )

    def load(self, work: Work, cores: int) -> bool | None:
        return self._ask((work, cores))

    def do(self, chunk: list[Step]) -> list[Outcome] | None:
        return self._ask(chunk)

    def kill(self) -> None:
        self._lost = True
        self._process.kill()
        self._process.wait()

    def _ask(self, message: object) -> Any:
        assert self._process.stdin and self._process.stdout
        answer = "it was killed, or crashed"
        if not self._lost:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump(message, self._process.stdin)
                self._process.stdin.flush()
                answer = pickle.load(self._process.stdout)
        if not isinstance(answer, str):
            return answer
        if not self._lost:
            notice(f"Going on without a worker process: {answer}", "yellow")
            self.kill()
        return None


def serve() -> None:
    """The worker's end. An answer that is text says why it gave up."""
    questions, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers

    def answer(message: object) -> None:
        pickle.dump(message, answers)
        answers.flush()

    try:
        work, cores = pickle.load(questions)
        limit_cores(cores)
        threads = Threads(work)
        answer(True)
        while True:
            answer(threads.do(pickle.load(questions)))
    except Exception as error:
        answer(str(error) or repr(error))
    finally:
        os._exit(0)  # quietly, if the parent has gone
