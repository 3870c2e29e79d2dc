"""The program of a worker process. It reads a locus's number from each line, and answers with a line of JSON."""

import json
import os
import signal
import sys
import threading
import traceback
from queue import SimpleQueue
from typing import Any

from finelocus.errors import InputError


def main(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # so that nothing a library prints is taken for a reply
    requests: SimpleQueue[int] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    from finelocus.pipeline.plan import Plan
    from finelocus.pipeline.task import Fitter, rehearsal

    def reply(**message: Any) -> None:
        print(json.dumps(message), file=replies)

    try:
        fitter = Fitter(Plan.load(folder))
    except InputError as error:
        reply(fatal=str(error))
        return
    rehearsal()
    reply()
    while True:
        try:
            reply(seconds=fitter.run(requests.get()))
        except InputError as error:
            reply(failure=str(error))
        except Exception as error:
            traceback.print_exc()
            reply(failure=f"{type(error).__name__}: {error}")


def _listen(requests: SimpleQueue[int]) -> None:
    """Input ends when the parent does, however it ends. The worker must not outlive it."""
    for line in sys.stdin:
        requests.put(int(line))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
