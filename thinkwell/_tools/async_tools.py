"""Runs an `async def` tool from blocking code."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from thinkwell._runtime.threads import Background


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Use a loop of our own, which leaves the host's loop and signal handlers as they are."""

    async def main() -> Any:
        return await awaitable

    loop = asyncio.new_event_loop()
    task = loop.create_task(main())  # It takes a copy of this thread's context variables.

    def drive() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
        finally:
            unfinished = [each for each in asyncio.all_tasks(loop) if each.cancel()]
            loop.run_until_complete(asyncio.wait([task, *unfinished]))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()

    if not _loop_is_running():
        drive()
        return task.result()
    try:
        Background("async-tool", drive).wait(None)
    except BaseException:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)
        raise
    return task.result()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
