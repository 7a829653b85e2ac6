"""HTTP servers on loopback that play LanceDB Enterprise, and the metadata services that hand out a role's keys."""

import contextlib
import json
import re
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pyarrow as pa


class StandIn:
    url = ""

    def answer(self, path: str, headers: Any, body: bytes) -> tuple[int, bytes]:
        raise NotImplementedError

    @contextlib.contextmanager
    def running(self) -> Iterator[Any]:
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def body(self) -> bytes:
                if "transfer-encoding" not in self.headers:
                    return self.rfile.read(int(self.headers.get("content-length", 0)))
                chunks = []
                while size := int(self.rfile.readline(), 16):
                    chunks.append(self.rfile.read(size + 2)[:-2])
                self.rfile.readline()
                return b"".join(chunks)

            def respond(self) -> None:
                status, content = answer(self.path, self.headers, self.body())
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                with contextlib.suppress(ConnectionError):  # a reader that was ahead when its run ended
                    self.wfile.write(content)

            do_GET = do_PUT = do_POST = respond

            def log_message(self, *_: Any) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            server.socket.listen(128)
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield self
            server.shutdown()


class Metadata(StandIn):
    """Gives the keys to anyone, and remembers having been asked."""

    def __init__(self, key: str = "none", secret: str = "none"):
        self.keys = {"AccessKeyId": key, "SecretAccessKey": secret, "Token": "", "Expiration": "2100-01-01T00:00:00Z"}
        self.asked: list[str] = []

    def answer(self, path: str, headers: Any, body: bytes) -> tuple[int, bytes]:
        self.asked.append(path)
        return 200, json.dumps(self.keys).encode()


class Enterprise(StandIn):
    """The calls of LanceDB's REST API that its client makes for us."""

    key = "ldb_stand_in_key"

    def __init__(self) -> None:
        self.tables: dict[str, pa.Table] = {}

    def answer(self, path: str, headers: Any, body: bytes) -> tuple[int, bytes]:
        if headers["x-api-key"] != self.key:
            return 401, f"the key {headers['x-api-key']} is not valid".encode()
        name, call = path.split("/")[3:5]
        if call == "create":
            if name in self.tables and "mode=overwrite" not in path:
                return 400, b"Table already exists"
            self.tables[name] = pa.ipc.open_stream(body).read_all()
        if name not in self.tables:
            return 404, b"no such table"
        table = self.tables[name]
        if call == "query":
            return 200, self.take(table, json.loads(body))
        if call == "insert":
            self.tables[name] = pa.concat_tables([table, pa.ipc.open_stream(body).read_all()])
        fields = [{"name": each.name, "type": {"type": str(each.type)}, "nullable": True} for each in table.schema]
        metadata = {key.decode(): value.decode() for key, value in (table.schema.metadata or {}).items()}
        described = {"version": 1, "schema": {"fields": fields, "metadata": metadata}}
        return 200, json.dumps(len(table) if call == "count_rows" else described).encode()

    @staticmethod
    def take(table: pa.Table, query: dict[str, Any]) -> bytes:
        """In the table's order, since the service promises none."""
        assert query["filter"].startswith("_rowoffset IN")
        rows = pa.array(sorted(map(int, re.findall(r"\d+", query["filter"]))), pa.uint64())
        taken = table.take(rows).append_column("_rowoffset", rows).select(query["columns"])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, taken.schema) as writer:
            writer.write(taken)
        return sink.getvalue().to_pybytes()
