"""Takes an operation's name and its arguments as JSON. Tars pass on stdin and stdout, and the outcome on stderr."""

import json
import os
import sys
import tarfile
import zlib
from collections.abc import Callable
from typing import Any

from guest.build import packing, unpacking
from guest.registry import Refusal

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "pack": packing.pack,
    "export": packing.export,
    "unpack": unpacking.unpack,
    "add_context": unpacking.add_context,
    "make_folder": unpacking.make_folder,
}

os.umask(0o022)
try:
    print(json.dumps(_OPERATIONS[sys.argv[1]](**json.loads(sys.argv[2])) or {}), file=sys.stderr)
except Refusal as refusal:
    sys.exit(str(refusal))
except (tarfile.TarError, EOFError, zlib.error) as error:
    sys.exit(f"It is not a whole tar archive: {error}.")
except OSError as error:
    sys.exit(f"{error.filename or 'A file'}: {error.strerror or error}.")
