"""Damaged files give a result or an InputError, never a crash. HEADROOM_MUTATIONS sets how many each kind gets."""

import os
import random
import re

import numpy as np
import pytest
from small_files import WRITERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MUTATIONS = int(os.environ.get("HEADROOM_MUTATIONS", 200))
WORDS = [b"0", b"1", b"-1", b"2", b"17", b"1.5", b"1e999", b"4294967296", b"9223372036854775807", b"9" * 20]
WORDS += [b"null", b"NaN", b"true", b"[]", b"{}", b'""', b'"bytes"', b'"sharding_indexed"', b'"transpose"']


def damage(rng, content):
    at, length = rng.randrange(len(content)), rng.choice([1, 1, 4, 8, 40])
    words = list(re.finditer(rb'[0-9]+|"[^"]*"|\[[^][]*\]', content))
    match rng.randrange(7):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + content[at + length :]
        case 2:
            return content[: at + length] + content[at:]
        case 3:
            return content[:at] + rng.choice([b"\0", b"\xff"]) * length + content[at + length :]
        case 4 | 5 if words:
            word = rng.choice(words)
            return content[: word.start()] + rng.choice(WORDS) + content[word.end() :]
    return content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]


@pytest.mark.parametrize("name", WRITERS)
def test_damage(reader, tmp_path, name):
    rng, kind, path = random.Random(name), name.split()[0], WRITERS[name](tmp_path / "sample")
    reader.ask(read=kind, path=path)
    files = [file for file in sorted(path.rglob("*")) if file.is_file()] or [path]
    refused = 0
    for _ in range(MUTATIONS):
        file = rng.choice(files)
        intact = file.read_bytes()
        file.write_bytes(damage(rng, intact))
        try:
            if kind == "safetensors":
                reader.ask(read=kind, path=path)
            else:
                assert np.isfinite(reader.density(kind, path)).all()
        except reader.Refused:
            refused += 1
        file.write_bytes(intact)
    assert refused > MUTATIONS / 4
