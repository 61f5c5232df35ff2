"""Whatever a file holds, `load` gives a working model or a ValueError that says what is wrong."""

import contextlib
import copy
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import gramian as gm
from gramian._description import restore

X = np.random.default_rng(0).uniform(size=(8, 2))
KERNEL = gm.Fixed(2.0) * gm.Matern([1.0, gm.Param(2.0, (1, 3), scipy.stats.lognorm(1))]) ** 2
POST = gm.GP(KERNEL, 0.1, "linear").condition(X[:6], X[:6, 0] ** 2, y_var=0.1).condition(X[6:])


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


class Specimen:
    """A saved model, taken apart so that it can be put together wrongly."""

    def __init__(self, model, path):
        gm.save(model, path)
        self.path, self.bytes = path, path.read_bytes()
        with np.load(path) as file:
            self.arrays = dict(file)
        self.document = json.loads(self.arrays.pop("description").item())

    def __repr__(self):
        return self.path.name

    def load(self, content):
        self.path.write_bytes(content)
        return gm.load(self.path)

    def packed(self, compression=zipfile.ZIP_STORED, **changes):
        stream = io.BytesIO()
        entries = {"description": json.dumps(self.document), **self.arrays, **changes}
        with zipfile.ZipFile(stream, "w", compression) as archive:
            for name, entry in entries.items():
                archive.writestr(f"{name}.npy", entry if isinstance(entry, bytes) else npy(entry))
        return stream.getvalue()

    def edited(self, place, value):
        """Loads with one part of the document replaced, or with Ellipsis, removed."""
        node = document = copy.deepcopy(self.document)
        for key in place[:-1]:
            node = node[key]
        node[place[-1]] = value
        if value is ...:
            del node[place[-1]]
        return self.load(self.packed(description=json.dumps(document)))


def places(node, above=()):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (*above, key)
        yield from places(node[key], (*above, key))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return Specimen(POST, tmp_path_factory.mktemp("files") / "model.npz")


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    """Fitted posteriors, one for each solver."""
    paths = sorted((Path(__file__).parent / "format_1").glob("*.npz"))
    return [Specimen(gm.load(p), tmp_path_factory.mktemp(p.stem) / "model.npz") for p in paths]


def works_or_is_refused(load):
    try:
        with np.errstate(all="ignore"):
            model = load()
    except gm.JitterWarning:
        return
    except ValueError as error:
        assert "model.npz" in str(error)  # noqa: PT017
        assert len(str(error)) < 2000  # noqa: PT017
        return
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)
    if isinstance(model, gm.Posterior):
        with np.errstate(all="ignore"), contextlib.suppress(ValueError):
            assert len(model.predict(model.X).mean) == len(model.X)


def test_every_prefix_is_called_truncated(saved):
    size = len(saved.bytes)
    for length in [*range(50), *range(50, size, 37), *range(size - 50, size)]:
        with pytest.raises(ValueError, match="is truncated"):
            saved.load(saved.bytes[:length])


@settings(max_examples=150)
@given(data=st.data())
def test_flipped_bits_never_change_the_model(saved, data):
    content = bytearray(saved.bytes)
    anywhere, directory = st.integers(0, len(content) - 1), st.integers(-250, -1)
    for position in data.draw(st.lists(anywhere | directory, min_size=1, max_size=3)):
        content[position] ^= 1 << data.draw(st.integers(0, 7))
    try:
        again = saved.load(content)
    except ValueError as error:
        assert any(word in str(error) for word in ("damaged", "truncated", "not a gramian"))  # noqa: PT017
    else:
        assert pickle.dumps(again) == pickle.dumps(saved.load(saved.bytes))


def test_foreign_files_are_called_so(saved):
    others = io.BytesIO()
    np.savez(others, weights=X)
    descriptions = [X, "my own notes", '{"format": "other"}', '["gramian"]', np.array([None])]
    packed = [saved.packed(description=description) for description in descriptions]
    for content in [b"x,y\n1,2\n", npy(X), others.getvalue(), *packed]:
        with pytest.raises(ValueError, match="is not a gramian file"):
            saved.load(content)
    with pytest.raises(ValueError, match="looks like a pickle"):
        saved.load(pickle.dumps(POST))


def test_newer_files_and_pickles_ask_for_an_upgrade(saved):
    with pytest.raises(ValueError, match=r"version 4, which is newer.*Upgrade"):
        saved.edited(["version"], 4)
    with pytest.raises(ValueError, match=r"version 4, which is newer.*Upgrade"):
        restore({"type": "Unheard"}, 4)


def test_a_file_that_numpy_rewrote_is_read(saved):
    columns_first = np.asfortranarray(X).astype(">f8")
    again = saved.load(saved.packed(zipfile.ZIP_DEFLATED, X=columns_first))
    np.testing.assert_array_equal(again.predict(X).var, saved.load(saved.bytes).predict(X).var)


def test_the_stored_jitter_is_used(saved):
    assert saved.edited(["model", "jitters"], [1e-8, 1e-8]).jitter == 1e-8


def test_pickled_arrays_are_never_opened(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(ValueError, match="'y' does not hold real numbers"):
        saved.load(saved.packed(y=np.array([Marker()], dtype=object)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("shape", [(10**12, 2), (2**62, 4), (0, 10**12), (-1, 0), (8, 2)])
def test_declared_shapes_are_not_believed(saved, shape):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with pytest.raises(ValueError, match="damaged: the array 'X' declares the shape"):
        saved.load(saved.packed(X=header.getvalue()))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("field", [20, 24], ids=["compressed", "whole"])
def test_declared_sizes_are_not_believed(saved, compression, field):
    content = bytearray(saved.packed(compression))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + field, 2**32 - 2)
    with pytest.raises(ValueError, match="declares more bytes than the file holds"):
        saved.load(content)


@pytest.mark.parametrize("depth", [150, 700, 100_000])
@pytest.mark.parametrize("brackets", [("[", "]"), ('{"type": "Power", "base": ', "}")])
def test_deep_nesting_is_refused(saved, depth, brackets):
    model = brackets[0] * depth + "1" + brackets[1] * depth
    text = f'{{"format": "gramian", "version": 1, "model": {model}}}'
    with pytest.raises(ValueError, match=r"damaged: .*nests"):
        saved.load(saved.packed(description=text))


PRIOR = ["model", "prior", "kernel", "parts", 1, "base", "length_scale", 1, "prior"]


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["version"], True, "format version is True"),
        (["model"], 3, "neither a kernel nor a model"),
        (["model"], {"type": "Kernel"}, "type 'Kernel'"),
        (["model", "type"], "load", "type 'load'"),
        (["model", "prior", "kernel", "type"], "os.system", r"model.prior.kernel has the type"),
        (["model", "prior", "kernel"], {"type": "Custom", "function": "eval"}, "must be callable"),
        (["model", "prior", "noise"], -1, "model.prior is not a valid GP: noise must be"),
        (["model", "prior"], {"type": "RBF"}, "prior must be a GP"),
        (["model", "X"], ..., "it lacks 'X'"),
        (["model", "y", "name"], "X", "used twice"),
        (["model", "columns"], "ab", "one name for each column"),
        (["model", "jitters", 0], -0.5, "jitter must be at least 0"),
        (["model", "solvers", 1], ..., "one jitter and one solver"),
        ([*PRIOR, "name"], "test", "not a continuous distribution"),
        ([*PRIOR, "args"], ["1"], "must be numbers"),
    ],
)
def test_errors_name_the_bad_part(saved, place, value, message):
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        saved.edited(place, value)


WORDS = st.sampled_from([*gm.__all__, "scipy.stats", "array", "float", "X", "y", "inf", "linear"])
NUMBERS = st.floats() | st.integers(-2, 9) | st.sampled_from([2**31, 2**63, 10**400])
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | WORDS | st.fixed_dictionaries({"type": WORDS}),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "name", "value", "parts", "kernel"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(data=st.data(), value=JSON | st.just(...))
def test_any_part_may_be_anything(specimens, data, value):
    saved = data.draw(st.sampled_from(specimens))
    place = data.draw(st.sampled_from(list(places(saved.document))))
    works_or_is_refused(lambda: saved.edited(place, value))


@settings(max_examples=100)
@given(
    data=st.data(),
    kind=st.sampled_from(["f8", "f2", "i8", "u1", "?", "c16", "U1", "M8[s]"]),
    fill=st.sampled_from([0, 1, -1, 10**6, np.nan]),
)
def test_any_array_may_be_anything(specimens, data, kind, fill):
    saved = data.draw(st.sampled_from(specimens))
    name = data.draw(st.sampled_from(list(saved.arrays)))
    shapes = st.just(saved.arrays[name].shape) | st.lists(
        st.sampled_from([0, 1, 2, 20]), max_size=3
    )
    with np.errstate(all="ignore"):
        array = np.full(data.draw(shapes), fill).astype(kind)
    works_or_is_refused(lambda: saved.load(saved.packed(**{name: array})))
