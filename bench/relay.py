"""A loopback TCP relay that adds a round trip: `relay.py PORT SECONDS`. It prints its own port."""

import asyncio
import sys
from contextlib import suppress


async def pump(reader, writer, delay):
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            loop.call_later(delay, lambda data=data: writer.is_closing() or writer.write(data))
    loop.call_later(delay, writer.close)


async def serve(port, round_trip):
    async def relay(from_client, to_client):
        await asyncio.sleep(round_trip)  # the TCP handshake, which loopback has already finished
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(from_client, to_server, round_trip / 2), pump(from_server, to_client, round_trip / 2))

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), float(sys.argv[2])))
