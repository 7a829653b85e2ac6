"""Servers on loopback for tests and benchmarks: garage as S3, and a proxy that delays or spoils requests to it."""

import asyncio
import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import re
import secrets
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUCKET, REGION = "bench", "garage"

# Given a request's first line, says what to do to it: None, "throttle", "drop", "cut" or "stall".
Fault = Callable[[str], str | None]
THROTTLED = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


def find_garage() -> str | None:
    return os.environ.get("HEADROOM_GARAGE") or shutil.which(
        "garage", path=f"{ROOT}/.venv/garage/bin:{os.environ['PATH']}"
    )


def listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=2048)


def address_of(server: socket.socket) -> str:
    return f"http://127.0.0.1:{server.getsockname()[1]}"


def isolated_environment(folder: Path) -> dict[str, str]:
    """Without the user's own keys, profiles and proxies."""
    foreign = re.compile(r"AWS_.*|LANCEDB_.*|.*_PROXY", re.IGNORECASE)
    kept = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
    return kept | {
        "AWS_CONFIG_FILE": f"{folder}/aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": f"{folder}/aws-credentials",
    }


class Garage:
    """One node, which knows of no other, so it calls nobody."""

    def __init__(self, program: str, folder: Path):
        with listener() as s3, listener() as rpc:
            self.port, rpc_port = s3.getsockname()[1], rpc.getsockname()[1]
        self.key, self.secret = "GK" + secrets.token_hex(12), secrets.token_hex(32)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        config = folder / "garage.toml"
        config.write_text(f"""
            metadata_dir = "{folder}/meta"
            data_dir = "{folder}/data"
            db_engine = "lmdb"
            lmdb_map_size = "4GiB"
            replication_factor = 1
            compression_level = "none"
            disable_scrub = true
            rpc_bind_addr = "127.0.0.1:{rpc_port}"
            rpc_public_addr = "127.0.0.1:{rpc_port}"
            rpc_secret = "{secrets.token_hex(32)}"
            s3_api = {{ s3_region = "{REGION}", api_bind_addr = "127.0.0.1:{self.port}" }}
        """)
        self.command = [program, "-c", str(config)]
        self.log = folder / "garage.log"

    def _admin(self, *words: str) -> str:
        return subprocess.run([*self.command, *words], check=True, capture_output=True, text=True, timeout=60).stdout

    def _wait_for_start(self, server: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + 60
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        raise RuntimeError(f"garage did not start: {self.log.read_text()}")

    @contextlib.contextmanager
    def running(self) -> Iterator["Garage"]:
        with self.log.open("wb") as log:
            server = subprocess.Popen([*self.command, "server"], stdout=log, stderr=log, env={"RUST_LOG": "error"})
        try:
            self._wait_for_start(server)
            self._admin("layout", "assign", "-z", "here", "-c", "100G", self._admin("node", "id", "-q").split("@")[0])
            self._admin("layout", "apply", "--version", "1")
            self._admin("key", "import", "--yes", self.key, self.secret)
            self._admin("bucket", "create", BUCKET)
            self._admin("bucket", "allow", "--read", "--write", BUCKET, "--key", self.key)
            yield self
        finally:
            server.kill()
            server.wait()

    def variables(self, endpoint: str | None = None) -> dict[str, str]:
        keys = {"AWS_ACCESS_KEY_ID": self.key, "AWS_SECRET_ACCESS_KEY": self.secret}
        return keys | {"AWS_ENDPOINT_URL": endpoint or self.endpoint, "AWS_REGION": REGION}


class _Side(asyncio.Protocol):
    """Passes what it receives to the other side of its connection."""

    other: "_Side | None" = None
    cutting = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport
        # Or a body would wait for its header to be acknowledged, which adds another 40 ms.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def data_received(self, data: bytes) -> None:
        assert self.other
        if self.cutting and not data.endswith(b"\r\n\r\n"):  # not before the body has begun
            self.other.transport.write(data[:-10])
            self.other.transport.close()
        else:
            self.other.transport.write(data)

    def connection_lost(self, _: Exception | None) -> None:
        if self.other:
            self.other.transport.close()


class _Client(_Side):
    request_line = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1")

    def __init__(self, port: int, delay: float, fault: Fault):
        self.port, self.delay, self.fault = port, delay, fault
        self.waiting: list[bytes] = []  # the start of a request that is being held back

    def data_received(self, data: bytes) -> None:
        if self.waiting:
            self.waiting.append(data)
        elif line := self.request_line.match(data):
            self.waiting.append(data)
            self.forwarding = asyncio.ensure_future(self._forward(self.fault(line[0].decode())))
        else:
            super().data_received(data)

    async def _forward(self, fault: str | None) -> None:
        await asyncio.sleep(self.delay)
        if fault == "throttle":
            self.transport.write(
                b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(THROTTLED)
                + THROTTLED
            )
            self.transport.close()
        elif fault == "drop":
            self.transport.abort()
        elif fault != "stall":
            if not self.other:
                _, self.other = await asyncio.get_running_loop().create_connection(_Side, "127.0.0.1", self.port)
                self.other.other = self
            self.other.cutting = fault == "cut"
            self.other.transport.writelines(self.waiting)
            self.waiting = []


@contextlib.contextmanager
def _forwarding(server: socket.socket, port: int, delay: float, fault: Fault) -> Iterator[None]:
    started: concurrent.futures.Future[Callable[[], object]] = concurrent.futures.Future()

    async def serve() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        await loop.create_server(functools.partial(_Client, port, delay, fault), sock=server, backlog=2048)
        started.set_result(functools.partial(loop.call_soon_threadsafe, stop.set))
        await stop.wait()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield
    finally:
        started.result()()
        thread.join()


@contextlib.contextmanager
def proxy(port: int, delay: float = 0, fault: Fault = lambda _: None) -> Iterator[str]:
    """Yields its address. It adds `delay` seconds to every request."""
    with listener() as server, _forwarding(server, port, delay, fault):
        yield address_of(server)


@contextlib.contextmanager
def wide_proxy(port: int, delay: float, processes: int) -> Iterator[str]:
    """For more traffic than one Python can forward. The kernel spreads the connections over the processes."""

    def serve(server: socket.socket) -> None:
        with _forwarding(server, port, delay, lambda _: None):
            threading.Event().wait()

    with contextlib.ExitStack() as stack:
        shared = 0
        for _ in range(processes):
            server = stack.enter_context(socket.create_server(("127.0.0.1", shared), backlog=2048, reuse_port=True))
            shared = server.getsockname()[1]
            child = multiprocessing.get_context("fork").Process(target=serve, args=(server,), daemon=True)
            child.start()
            stack.callback(child.kill)
        yield address_of(server)
