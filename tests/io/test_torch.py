import collections
import pathlib
import zipfile

import numpy as np
import pytest
from support.harness import optional_module
from support.tensor_files import assert_all_same, assert_same, listing, names, notes, read_all, read_one

torch = optional_module("torch")


@pytest.fixture(params=["zip", "legacy", "zip, protocol 5", "legacy, protocol 4"])
def save(request, tmp_path):
    options = {"_use_new_zipfile_serialization": request.param.startswith("zip")}
    if "protocol" in request.param:
        options["pickle_protocol"] = int(request.param[-1])
    return lambda value: torch.save(value, tmp_path / "x.pt", **options)


def repack(source, target, edit=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))


def views():
    base = torch.arange(2 * 19 * 4 * 5, dtype=torch.float32).reshape(2, 19, 4, 5)
    return {
        "whole": base,
        "permuted": base.permute(3, 0, 2, 1),
        "sliced": base[1, 2::3, :, 1:4],
        "column": base[0, :, 0, 1],
        "channels_last": base.contiguous(memory_format=torch.channels_last),
        "expanded": base[0, 0, :, :1].expand(3, 4, 6),
        "windows": base.flatten().unfold(0, 7, 3),
        "scalar": base[1, 1, 1, 1],
        "empty": base[:, :0],
    }


def test_views_read_as_pytorch_sees_them(ulpscope, save):
    save(views())
    assert_all_same(read_all(ulpscope, "x.pt"), views())


def test_every_dtype(ulpscope, save):
    floats = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"]
    integers = ["int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "bool"]
    for dtypes in (floats, integers):
        tensors = {name: torch.linspace(0, 99, 12).to(getattr(torch, name))[2:] for name in dtypes}
        save(tensors)
        assert_all_same(read_all(ulpscope, "x.pt", "--dtype", "f64"), {k: t.double() for k, t in tensors.items()})


def test_names_follow_the_nesting(ulpscope, save):
    one = torch.ones(1)
    tagged = torch.ones(1)
    tagged.origin = "a tensor with an attribute is pickled in another way"
    calls = collections.defaultdict(list, mlp=[one, one])
    save(
        {"z": (one, {3: one}), "state": torch.nn.Linear(1, 1).state_dict(), "p": torch.nn.Parameter(one)}
        | {"t": tagged, (1, "k"): one, "calls": calls}
    )
    assert names(ulpscope, "x.pt") == [
        "z.0",
        "z.1.3",
        "state.weight",
        "state.bias",
        "p",
        "t",
        "1.k",
        "calls.mlp.0",
        "calls.mlp.1",
    ]


def test_a_bare_tensor_is_named_after_its_file(ulpscope, save):
    save(torch.ones(2))
    assert listing(ulpscope, "x.pt") == [("x", "f32", [2])]


class TouchesAFileWhenLoaded:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return pathlib.Path.touch, (self.path,)


def test_foreign_objects_are_skipped_and_never_run(ulpscope, tmp_path, save):
    foreign = {
        "hook": TouchesAFileWhenLoaded(tmp_path / "ran"),
        "set": {1},
        "big": 2**70,
        "device": torch.device("cpu"),
    }
    save({**foreign, "w": torch.ones(2)})
    assert names(ulpscope, "x.pt") == ["w"]
    assert all(f'"{name}' in notes(ulpscope, "x.pt") for name in foreign)
    assert not (tmp_path / "ran").exists()


def test_a_whole_module_is_refused_by_its_name(ulpscope, tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "x.pt")
    assert "torch.nn.modules.linear.Linear" in ulpscope.error("inspect", "x.pt")


@pytest.mark.filterwarnings("ignore")
def test_the_tensors_of_a_torchscript_archive(ulpscope, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3))
    torch.jit.save(torch.jit.trace(model, torch.ones(2)), tmp_path / "x.pt")
    assert_all_same(read_all(ulpscope, "x.pt"), model.state_dict())


def test_zip64_and_deflate(ulpscope, tmp_path, monkeypatch):
    torch.save(views(), tmp_path / "x.pt")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    repack(tmp_path / "x.pt", tmp_path / "y.pt", compression=zipfile.ZIP_DEFLATED)
    assert b"PK\6\6" in (tmp_path / "y.pt").read_bytes()
    assert_all_same(read_all(ulpscope, "y.pt"), views())


def test_a_file_from_a_big_endian_machine(ulpscope, tmp_path):
    torch.save(torch.tensor([1.5, -2.0]), tmp_path / "x.pt")
    swapped = {"x/byteorder": b"big", "x/data/0": np.array([1.5, -2.0], ">f4").tobytes()}
    repack(tmp_path / "x.pt", tmp_path / "y.pt", swapped.get)
    assert_same(read_one(ulpscope, "y.pt"), torch.load(tmp_path / "y.pt"))


def test_a_view_outside_its_storage_is_refused(ulpscope, tmp_path):
    torch.save({"w": torch.ones(4)}, tmp_path / "x.pt")
    repack(tmp_path / "x.pt", tmp_path / "y.pt", {"x/data/0": bytes(12)}.get)
    assert 'tensor "w": shape [4] with strides [1] and offset 0 reaches outside' in ulpscope.error("inspect", "y.pt")


def test_a_container_that_holds_itself_is_read_once(ulpscope, tmp_path):
    cycle = [torch.ones(1)]
    cycle.append(cycle)
    torch.save(cycle, tmp_path / "x.pt")
    assert names(ulpscope, "x.pt") == ["0"]


def test_a_small_file_that_describes_a_vast_amount_is_refused(ulpscope, tmp_path):
    doubled = [1]
    for _ in range(60):
        doubled = [doubled, doubled]
    torch.save(doubled, tmp_path / "x.pt")
    assert "repeats its parts" in ulpscope.error("inspect", "x.pt")
    torch.save(torch.ones(1).expand(2**40), tmp_path / "x.pt")
    assert "the limit is 2^32" in ulpscope.error("inspect", "x.pt")
