"""Lance has no C++ library, so this process reads and writes its tables for lance_helper.hpp.

Each argument is a socket, served by a thread. A message is its two lengths, a JSON header and a payload. Rows travel as
the values buffer of their Arrow column, with their sizes and labels in the header.
"""

import importlib
import json
import os
import select
import socket
import struct
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

Header = dict[str, Any]
LENGTHS = struct.Struct("=QQ")
RECIPE = b"headroom.recipe"


def package(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RuntimeError(f"{error}; install it with: {sys.executable} -m pip install {name}") from None


def is_blob(field: Any) -> bool:
    """Of such a column, in either of Lance's two forms, `take` gives only where the bytes are."""
    marked = (field.metadata or {}).get(b"lance-encoding:blob") == b"true"
    return marked or getattr(field.type, "extension_name", "") == "lance.blob.v2"


class Channel:
    def __init__(self, descriptor: int):
        self.socket = socket.socket(fileno=descriptor)
        self.incoming = self.socket.makefile("rb")

    def receive(self) -> tuple[Header, bytes]:
        lengths = self.incoming.read(LENGTHS.size)
        if len(lengths) < LENGTHS.size:
            os._exit(0)
        header, payload = LENGTHS.unpack(lengths)
        return json.loads(self.incoming.read(header)), self.incoming.read(payload)

    def send(self, header: Header, payload: Any = b"") -> None:
        text = json.dumps(header).encode()
        self.socket.sendall(LENGTHS.pack(len(text), len(payload)) + text)
        self.socket.sendall(payload)


class Files:
    """A table on this machine or on S3."""

    def __init__(self, asked: Header):
        self.lance = package("lance", "pylance")
        self.path, self.storage = asked["path"], asked["storage"]

    def open(self) -> Any:
        self.table = self.lance.dataset(self.path, storage_options=self.storage)
        self.schema = self.table.schema
        return self.table

    def open_if_there(self) -> Any:
        return self.open()

    def take(self, rows: list[int], columns: list[str]) -> Any:
        images, labels = columns
        if is_blob(self.schema.field(images)):
            blobs = [blob for _, blob in self.table.read_blobs(images, indices=rows, preserve_order=True)]
            return self.table.take(rows, [labels]).append_column(images, [blobs])
        return self.table.take(rows, columns)

    def new_traffic(self, _: Any) -> Header:
        traffic = self.table.io_stats_incremental()
        return {"bytes": traffic.read_bytes, "requests": traffic.read_iops}

    def write(self, batches: Any, replace: bool) -> None:
        mode = "overwrite" if replace else "create"
        self.lance.write_dataset(batches, self.path, mode=mode, storage_options=self.storage)


class Enterprise:
    def __init__(self, asked: Header):
        if not os.environ.get("LANCEDB_API_KEY"):
            raise RuntimeError("set LANCEDB_API_KEY to the key for LanceDB Enterprise")
        self.lancedb = package("lancedb", "lancedb")
        database, self.name = asked["path"].removeprefix("db://").split("/", 1)
        wait, tries = timedelta(seconds=asked["timeout"]), asked["retries"] + 1
        config = {
            "timeout_config": {"connect_timeout": wait, "read_timeout": wait},
            "retry_config": {"retries": tries, "connect_retries": tries, "read_retries": tries},
        }
        place = {"host_override": asked["host"], "region": asked["region"] or "us-east-1"}
        self.database = self.lancedb.connect(f"db://{database}", client_config=config, **place)

    def open(self) -> Any:
        self.table = self.database.open_table(self.name)
        return self.table

    def open_if_there(self) -> Any:
        try:
            return self.open()
        except ValueError as error:
            if "not found" not in str(error):
                raise
            return None

    def take(self, rows: list[int], columns: list[str]) -> Any:
        return self.table.take_offsets(rows, preserve_order=True).select(columns).to_arrow()

    def new_traffic(self, taken: Any) -> Header:
        return {"bytes": taken.nbytes, "requests": 1}

    def write(self, batches: Any, replace: bool) -> None:
        table = self.database.create_table(self.name, schema=batches.schema, mode="overwrite" if replace else "create")
        for batch in batches:
            table.add(batch)


class Service:
    """Answers a request by the method that it names."""

    def __init__(self) -> None:
        self.counting = threading.Lock()
        self.traffic: Counter[str] = Counter()

    def connect(self, asked: Header, _: Channel) -> Header:
        self.store = Enterprise(asked) if asked["path"].startswith("db://") else Files(asked)
        self.arrow = importlib.import_module("pyarrow")
        return {}

    def open(self, asked: Header, _: Channel) -> Header:
        table, types = self.store.open(), self.arrow.types

        def holds_images(field: Any) -> bool:
            if types.is_struct(kind := field.type):
                return "bytes" in kind.names and holds_images(kind.field("bytes"))
            return is_blob(field) or types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)

        def holds_labels(field: Any) -> bool:
            return types.is_integer(field.type.value_type if types.is_dictionary(field.type) else field.type)

        self.columns = [
            self._column(table.schema, "image_column", asked["images"], "bytes", holds_images),
            self._column(table.schema, "label_column", [asked["labels"]], "integers", holds_labels),
        ]
        return {"count": table.count_rows()}

    @staticmethod
    def _column(schema: Any, key: str, names: list[str], wanted: str, suits: Any) -> str:
        for name in names:
            if name in schema.names:
                if not suits(field := schema.field(name)):
                    raise ValueError(f'expected the column "{name}" to hold {wanted}, saw {field.type}')
                return name
        quoted = " or ".join(f'"{name}"' for name in names)
        raise ValueError(f"no column {quoted}; set {key} to one of {', '.join(schema.names)}")

    def take(self, asked: Header, _: Channel) -> tuple[Header, Any]:
        taken = self.store.take(asked["rows"], self.columns)
        with self.counting:  # Lance counts for all threads together, so only a running total covers these rows
            self.traffic.update(self.store.new_traffic(taken))
            traffic = dict(self.traffic)
        if len(taken) != len(asked["rows"]):
            raise ValueError(f"{len(taken)} of {len(asked['rows'])} rows came, so the table has changed")
        images, labels = (taken.column(name) for name in self.columns)
        images = images.chunk(0) if images.num_chunks == 1 else images.combine_chunks()
        if self.arrow.types.is_struct(images.type):
            images = images.flatten()[images.type.get_field_index("bytes")]
        images = images.cast(self.arrow.large_binary())
        offsets, values = images.buffers()[1:]
        ends = memoryview(offsets).cast("q")[images.offset : images.offset + len(images) + 1].tolist()
        sizes: list[int | None] = [end - start for start, end in zip(ends, ends[1:])]
        if images.null_count:
            sizes = [size if image.is_valid else None for size, image in zip(sizes, images)]
        header = {"sizes": sizes, "labels": labels.to_pylist()} | traffic
        return header, memoryview(values or b"")[ends[0] : ends[-1]]

    def inspect(self, _: Header, __: Channel) -> Header:
        table = self.store.open_if_there()
        if table is None:
            return {"there": False}
        recipe = (table.schema.metadata or {}).get(RECIPE, b"").decode()
        return {"there": True, "recipe": recipe, "count": table.count_rows(), "columns": table.schema.names}

    def write(self, asked: Header, channel: Channel) -> Header:
        arrow = self.arrow
        schema = arrow.schema(zip(asked["columns"], [arrow.binary(), arrow.int32()]), {RECIPE: asked["recipe"]})

        def batches() -> Iterator[Any]:
            while True:
                channel.send({})
                header, payload = channel.receive()
                if not header["sizes"]:
                    return
                images, start = [], 0
                for size in header["sizes"]:
                    images.append(payload[start : start + size])
                    start += size
                yield arrow.record_batch([images, header["labels"]], schema=schema)

        self.store.write(arrow.RecordBatchReader.from_batches(schema, batches()), asked["replace"])
        return {}

    def serve(self, channel: Channel) -> None:
        while True:
            asked, _ = channel.receive()
            try:
                answer = getattr(self, asked["do"])(asked, channel)
            except BaseException as error:  # a panic in Rust is no Exception
                answer = {"error": str(error) or repr(error)}
            channel.send(*(answer if isinstance(answer, tuple) else (answer,)))


if __name__ == "__main__":
    service = Service()
    for argument in sys.argv[1:]:
        threading.Thread(target=service.serve, args=(Channel(int(argument)),)).start()
    # Ends with its client, whatever the threads are doing. Were this one to end first, lancedb could start no others.
    hang_up = select.poll()
    hang_up.register(int(sys.argv[1]), select.POLLHUP)
    hang_up.poll()
    os._exit(0)
