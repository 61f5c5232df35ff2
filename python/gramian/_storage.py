"""Saving and loading: a description as JSON, and its arrays, in one .npz file."""

from __future__ import annotations

import contextlib
import errno
import io
import math
import os
import stat
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from . import _memory
from ._description import FORMAT_VERSION, check_version, describe, restore
from ._kernels import Kernel
from ._models.gp import GP
from ._models.posterior import Posterior
from ._version import __version__

if TYPE_CHECKING:
    import zipfile

_FORMAT = "gramian"
_DESCRIPTION = "description"
_ZIP_MAGIC = b"PK\x03\x04"
_FIRST_NAME_AT = 30  # bytes into a zip file
_BEST_COMPRESSION = 1032  # that deflate can reach
_LONGEST_EMPTY_AXIS = 2**20


def save(model: Kernel | GP | Posterior, path: str | os.PathLike[str]) -> None:
    """Write a kernel, a prior or a posterior to a file that `load` reads.

    The file is NumPy's ``.npz``. It holds the parameters and the data, not the factor. If saving
    fails, whatever was at `path` stays whole.

    Parameters
    ----------
    model : Kernel, GP or Posterior
    path : str or path-like
        Used as it is: no suffix is added.

    Raises
    ------
    TypeError
        If the model holds a Python function. Such a model can be pickled.
    """

    if not isinstance(model, Kernel | GP | Posterior):
        raise TypeError(
            "save(model, path) takes a gramian kernel, GP or Posterior as the model, not a"
            f" {type(model).__name__}. Use pickle for anything else"
        )
    arrays: dict[str, Any] = {}
    document = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "written_by": f"gramian {__version__}",
        "model": _encoded(describe(model), "model", arrays),
    }
    import json

    entries = {_DESCRIPTION: np.array(json.dumps(document, allow_nan=False)), **arrays}
    with _replacing(os.fsdecode(path)) as file:
        np.savez(file, **entries)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run, and nothing is fitted again.

    A posterior is factored again from its stored jitter, which takes as long as `GP.condition`.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Kernel, GP or Posterior

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not gramian's, or from a newer release. It says which.
    """
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        archive = _Archive(file, repr(name))
        document = archive.document()
        with archive.blamed():
            model = restore(archive.decoded(document.get("model")), document["version"])
            if not isinstance(model, Kernel | GP | Posterior):
                raise ValueError("it describes neither a kernel nor a model")
    return model


def _encoded(value: Any, place: str, arrays: dict[str, Any]) -> Any:
    """A description in strict JSON's terms. Its arrays are moved to `arrays`."""
    if type(value) is dict:
        return {key: _encoded(item, f"{place}.{key}", arrays) for key, item in value.items()}
    if type(value) is list:
        return [_encoded(item, f"{place}.{i}", arrays) for i, item in enumerate(value)]
    if type(value) is np.ndarray:
        name = place.removeprefix("model.")
        arrays[name] = value
        return {"type": "array", "name": name}
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"{place} is a Python {'function' if callable(value) else 'object'} ({value!r:.60}), and a"
        " saved file holds no code. Use pickle for this model"
    )


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once all of it is on the disk."""
    target = os.path.realpath(path)  # a link stays a link
    mode = os.stat(target).st_mode if os.path.exists(target) else None
    if mode is not None and not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a file", path)
    if mode is not None and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    temporary = os.path.join(os.path.dirname(target), f".gramian-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise


class _Archive:
    """An .npz file that is not trusted. Unlike `numpy.load`, it believes no declared size."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        import zipfile

        self._name = name
        self._size = os.fstat(file.fileno()).st_size
        start = file.read(_FIRST_NAME_AT + len(_DESCRIPTION))
        if not _ZIP_MAGIC.startswith(start[: len(_ZIP_MAGIC)]):
            pickled = start.startswith(b"\x80")
            raise self._foreign("it looks like a pickle" if pickled else "it is not an .npz file")
        with self.blamed():
            whole = zipfile.is_zipfile(file)
        if not whole:
            raise ValueError(f"{name} is truncated: it ends early, after {self._size} bytes")
        with self.blamed():
            self._zip = zipfile.ZipFile(file)
        self._unread = {entry.filename: entry for entry in self._zip.infolist()}
        begins_as_ours = start.endswith(_DESCRIPTION.encode())
        if f"{_DESCRIPTION}.npy" not in self._unread and not begins_as_ours:
            raise self._foreign("it holds no description")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Reports whatever goes wrong inside as damage: the zip reader has many kinds of error."""
        try:
            yield
        except (MemoryError, Warning):
            raise
        except Exception as error:
            cause = "it nests too deep" if isinstance(error, RecursionError) else error
            raise ValueError(f"{self._name} is damaged: {cause}") from error

    def document(self) -> dict[str, Any]:
        """The parsed JSON, whose version this release can read."""
        import json

        with self.blamed():
            text = self._array(_DESCRIPTION, "US")
            ours = text is not None and text.shape == () and _FORMAT in str(text)
            document = json.loads(text.item()) if text is not None and ours else None
        if not isinstance(document, dict) or document.get("format") != _FORMAT:
            raise self._foreign("its description is in another format")
        version = document.get("version")
        if type(version) is not int or version < 1:
            raise ValueError(f"{self._name} is damaged: its format version is {version!r:.60}")
        check_version(version, self._name)
        return document

    def decoded(self, value: Any) -> Any:
        """The inverse of `_encoded`."""
        if type(value) is list:
            return [self.decoded(item) for item in value]
        if type(value) is not dict:
            return value
        if value.get("type") == "float" and value.get("value") in ("inf", "-inf", "nan"):
            return float(value["value"])
        if value.get("type") != "array":
            return {key: self.decoded(item) for key, item in value.items()}
        name = str(value.get("name"))
        if (array := self._array(name, "fiub")) is None:
            raise ValueError(f"the array {name!r:.60} does not hold real numbers")
        return array

    def _foreign(self, reason: str) -> ValueError:
        return ValueError(f"{self._name} is not a gramian file, as gm.save writes them: {reason}")

    def _array(self, name: str, kinds: str) -> np.ndarray[Any, Any] | None:
        """An entry, or None if its type is not of these kinds. Each can be asked for only once."""
        if (entry := self._unread.pop(f"{name}.npy", None)) is None:
            raise ValueError(f"the array {name!r:.60} is missing, or is used twice")
        content = self._content(entry)
        stream, npy = io.BytesIO(content), np.lib.format
        short = npy.read_magic(stream) == (1, 0)
        header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, by_columns, dtype = header(stream)
        if dtype.kind not in kinds:
            return None
        held = len(content) - stream.tell()
        longest = max(held, _LONGEST_EMPTY_AXIS)
        if math.prod(shape) * dtype.itemsize != held or not all(0 <= n <= longest for n in shape):
            raise ValueError(f"the array {name!r} declares the shape {shape} for {held} bytes")
        flat = np.frombuffer(content, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
        return flat.reshape(shape, order="F" if by_columns else "C")

    def _content(self, entry: zipfile.ZipInfo) -> bytes:
        import zipfile

        ratios = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _BEST_COMPRESSION}
        if entry.compress_type not in ratios:
            raise ValueError(f"{entry.filename!r} is compressed in a way that NumPy never uses")
        # Entries share out the file's bytes, so overlapping ones cannot multiply them.
        self._size -= entry.compress_size
        if self._size < 0 or entry.file_size > ratios[entry.compress_type] * entry.compress_size:
            raise ValueError(f"{entry.filename!r} declares more bytes than the file holds")
        _memory.require(entry.file_size / 4, f"loading {self._name}")
        with self._zip.open(entry) as stream:
            return stream.read(entry.file_size + 1)  # to the end, where the checksum is tested
