"""A file that users may edit ends in a seal, which is a checksum of the rest.

If the seal is missing or no longer fits, the file holds the user's own work, and is never replaced.
"""

import hashlib
import os
from pathlib import Path


def sealed(body: bytes, seal: bytes) -> bytes:
    """`body` ends in a line break. `seal` is one line, a comment in the file's language, with %b for the checksum."""
    return body + seal % hashlib.sha256(body).hexdigest()[:16].encode()


def is_edited(content: bytes, seal: bytes) -> bool:
    content = content.replace(b"\r\n", b"\n")  # Git may change the line ends on Windows, which is no edit.
    body = b"".join(content.splitlines(keepends=True)[:-1])
    return sealed(body, seal) != content


def is_users_file(path: Path, seal: bytes) -> bool:
    try:
        return is_edited(path.read_bytes(), seal)
    except OSError:  # What is there but cannot be read shows no seal, and so it is left alone.
        return os.path.lexists(path)
