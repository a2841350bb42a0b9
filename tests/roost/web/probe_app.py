"""A bare ASGI application on Roost's server, which reports how far its reads and writes have come."""

import asyncio
import hashlib
import json
import sys
from collections import Counter

from roost.web.server import Server

BLOCK = bytes(64 * 1024)
progress = Counter()
released = {}


async def reply(send, body, status=200):
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body", "body": json.dumps(body).encode()})


async def http(path, name, receive, send):
    if path == "/progress":
        await reply(send, progress[name])
    elif path == "/release":
        released.setdefault(name, asyncio.Event()).set()
        await reply(send, None)
    elif path == "/refuse":
        await reply(send, "refused", 401)
    elif path == "/digest":
        if name:
            await released.setdefault(name, asyncio.Event()).wait()
        digest = hashlib.sha256()
        while (message := await receive())["type"] == "http.request":
            digest.update(message["body"])
            if not message["more_body"]:
                return await reply(send, digest.hexdigest())
    elif path in ("/flood", "/break"):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        for _ in range(2048):
            await send({"type": "http.response.body", "body": BLOCK, "more_body": True})
            progress[name] += len(BLOCK)
            if path == "/break":
                raise RuntimeError("broken on purpose")
        await send({"type": "http.response.body"})
    return None


async def websocket(path, name, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    if path == "/flood":
        for _ in range(2048):
            await send({"type": "websocket.send", "bytes": BLOCK})
            progress[name] += len(BLOCK)
    elif path == "/count":
        await released.setdefault(name, asyncio.Event()).wait()
        while data := (await receive()).get("bytes"):
            progress[name] += len(data)
    await send({"type": "websocket.close", "code": 1008, "reason": "that was all"})


async def take_turn(cost_s):
    progress["turns"] += 1


async def application(scope, receive, send):
    scope["take_turn"] = take_turn
    serve = http if scope["type"] == "http" else websocket
    await serve(scope["path"], scope["query_string"].decode(), receive, send)


if __name__ == "__main__":
    Server(application, "127.0.0.1", int(sys.argv[1])).run()
