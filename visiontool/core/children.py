"""Processes that answer what comes down their pipe, and end when that closes.

Unlike multiprocessing's, they do not run the caller's script again, hear Ctrl-C, or outlive a
parent that is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from operator import call
from queue import SimpleQueue
from typing import IO, Any, NoReturn

from visiontool.core.console import notice
from visiontool.core.memory import keep_freed_memory

Answerer = Callable[[Any], Any]


class Lost(Exception):
    """The other end has gone."""


class Line:
    """One end of a conversation in pickles, for one thread at a time."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def ask(self, question: object) -> Any:
        """Raises what the other end raised."""
        self._send(question)
        if isinstance(answer := self._receive(), Exception):
            raise answer
        return answer

    def serve(self, set_up: Callable[[Any], Answerer]) -> None:
        """Until the other end goes. From the first question, `set_up` makes the answerer."""
        answerer = None
        with suppress(Lost):
            while True:
                try:
                    if answerer:
                        self._send(answerer(self._receive()))
                    else:
                        answerer = set_up(self._receive())
                        self._send(None)
                except Exception as error:
                    self._send(error)  # which fails in its turn, if the other end is the cause

    def _send(self, message: object) -> None:
        if not self._outgoing.closed:
            with suppress(OSError):
                pickle.dump(message, self._outgoing, 5)  # this protocol makes no copy of an array
                self._outgoing.flush()
                return
        with suppress(OSError):  # or Python would complain of the unsent bytes when it frees them
            self._outgoing.close()
        raise Lost("it was killed, or crashed")

    def _receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise Lost("it was killed, or crashed") from error


class Child(Line):
    """Its first question is a function, which it calls for the one that answers the rest."""

    def __init__(self) -> None:
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as children; children.live()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        super().__init__(process.stdout, process.stdin)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def live() -> NoReturn:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):  # each refill of a pipe interrupts the parent's work
            fcntl.fcntl(answers, fcntl.F_SETPIPE_SZ, 2**20)
    keep_freed_memory()
    try:
        Line(sys.stdin.buffer, answers).serve(call)
    finally:
        os._exit(0)  # quietly, and without waiting for its threads


class Crew:
    """Children that do jobs for many threads. `here` stands in for none, and for a lost one."""

    def __init__(self, here: Answerer) -> None:
        self._here, self._closed = here, False
        self._children: list[Child] = []
        self._idle: SimpleQueue[Child | None] = SimpleQueue()  # None stands in for a lost one

    def __len__(self) -> int:
        return len(self._children)

    def hire(self, setup: Callable[[], Answerer]) -> None:
        """Returns at once: the child takes jobs when it has set up."""
        if not self._closed:
            self._children.append(child := Child())
            threading.Thread(target=self._enlist, args=[child, setup], daemon=True).start()

    def do(self, job: object) -> Any:
        return self._turn(self._idle.get(), job, self._here) if self else self._here(job)

    def close(self) -> None:
        self._closed = True
        for child in self._children:
            child.kill()

    def _enlist(self, child: Child, setup: object) -> None:
        with suppress(Exception):  # the crew was closed meanwhile
            self._turn(child, setup, lambda _: None)

    def _turn(self, child: Child | None, job: object, instead: Answerer) -> Any:
        try:
            return child.ask(job) if child else instead(job)
        except Exception as error:
            if not child or self._closed:
                raise
            child.kill()
            child, answer = None, instead(job)  # this meets any error that is not the child's alone
            notice(f"Going on without a worker process: {str(error) or repr(error)}", "yellow")
            return answer
        finally:
            self._idle.put(child)
