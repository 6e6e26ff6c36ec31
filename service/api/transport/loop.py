"""The event loop: uvloop, made to accept every waiting caller in each turn.

Left alone it accepts one. Under overload turns are long, so new callers would wait in the kernel
instead of getting their 503.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvloop


class Loop(uvloop.Loop):
    async def create_server(  # type: ignore[override]
        self, protocol: Callable[[], asyncio.Protocol], *, sock: socket.socket, **options: Any
    ) -> asyncio.AbstractServer:
        def accept_the_others() -> None:
            with suppress(OSError):  # none is left, or the listener has closed
                while True:
                    self.create_task(self.connect_accepted_socket(protocol, sock.accept()[0]))

        def on_accepting_one() -> asyncio.Protocol:
            self.call_soon(accept_the_others)
            return protocol()

        return await super().create_server(on_accepting_one, sock=sock, **options)
