"""include/ulpscope/dump.h, compiled as its users compile it."""

import re
import shutil
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
from support.harness import REPOSITORY, optional_module, unavailable

us = optional_module("ulpscope")

HEADER = REPOSITORY / "include" / "ulpscope" / "dump.h"
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wundef", "-pedantic-errors", "-Werror"]
LANGUAGES = {
    "c99": (["cc", "-std=c99", *STRICT, "-Wno-sign-conversion"], ".c"),
    "c++11": (["c++", "-std=c++11", *STRICT], ".cpp"),
    "cuda": (["nvcc", "-Werror", "all-warnings"], ".cu"),
}


class Port:
    """A program whose main() is `body`."""

    def __init__(self, folder, body, before="", language="c99", arguments=()):
        compiler, extension = LANGUAGES[language]
        if shutil.which(compiler[0]) is None:
            unavailable(f"{compiler[0]} is not installed")
        self.folder = folder
        self.dump = folder / "stages.ulpdump"
        source = folder / f"port{extension}"
        source.write_text(f"#include <ulpscope/dump.h>\n{before}\nint main(void) {{\n{body}\nreturn 0;\n}}\n")
        command = [*compiler, f"-I{HEADER.parents[1]}", source, *arguments, "-o", "port"]
        subprocess.run(command, cwd=folder, check=True)

    def run(self, **variables):
        environment = variables or {"ULPSCOPE_DUMP": self.dump}
        return subprocess.run(["./port"], cwd=self.folder, env=environment, capture_output=True, text=True, check=False)


TWO_STAGES = """
    const float x[] = {1, 2, 3, 4, 5, 6};
    const size_t rows = 2;
    ULPSCOPE_DUMP("z", ULPSCOPE_F32, x, rows, 3);
    ULPSCOPE_DUMP("a", ULPSCOPE_F32, x + 1, 5);
"""


@pytest.mark.parametrize("language", LANGUAGES)
def test_tensors_are_read_back_in_call_order(tmp_path, language):
    rest = 'ulpscope_dump("z", ULPSCOPE_F32, x + 5, 0, NULL); ULPSCOPE_DUMP("none", ULPSCOPE_I8, NULL, 0, 4);'
    port = Port(tmp_path, TWO_STAGES + rest, language=language)
    for _ in range(2):
        assert port.run().stderr == ""
        stages = [(name, array.tolist()) for name, array in us.load(port.dump).items()]
        assert stages == [("z", [[1, 2, 3], [4, 5, 6]]), ("a", [2, 3, 4, 5, 6]), ("z#2", 6), ("none", [])]


def test_every_format_is_written_under_its_name(ulpscope, tmp_path):
    known = re.search(r"one of (.*), or its name", ulpscope.error("convert", "x", "y", "--dtype", "?"))[1].split(", ")
    calls = "".join(f'ULPSCOPE_DUMP("{name}", ULPSCOPE_{name.upper()}, bytes, 3);\n' for name in known)
    port = Port(tmp_path, "const unsigned char bytes[24] = {1, 0, 1};\n" + calls)
    port.run()
    listed = ulpscope.json("inspect", port.dump)["tensors"]
    assert [(entry["name"], entry["format"], entry["shape"]) for entry in listed] == [(f, f, [3]) for f in known]


def test_the_file_and_the_names_of_the_header_are_kept(tmp_path):
    """Users copy the header, so old copies must stay readable. The bytes follow the table in docs/dump.md."""
    port = Port(tmp_path, 'const uint16_t x[] = {0x3C00, 0xC000, 0}; ULPSCOPE_DUMP("mlp", ULPSCOPE_F16, x, 1, 3);')
    port.run()
    promised = b"\x89ULPDMP\x01" + struct.pack("<12sHH2q8s3e2x", b"f16", 2, 3, 1, 3, b"mlp", 1, -2, 0)
    assert port.dump.read_bytes() == promised
    assert us.load(port.dump)["mlp"].tolist() == [[1, -2, 0]]

    names = set(re.findall(r"\bulpscope_(?!detail_)\w+", HEADER.read_text()))
    assert names == {"ulpscope_format", "ulpscope_dump", "ulpscope_dump_enabled"}


# A device whose memory is `stale` to the host. Its kernel writes `fresh` only when it is waited for.
FAKE_CUDA = """
    #include <string.h>
    typedef enum { cudaSuccess, cudaErrorNoDevice, cudaErrorInsufficientDriver, cudaErrorStubLibrary } cudaError_t;
    enum { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice, cudaMemcpyDefault };
    struct cudaPointerAttributes { int type, device; };
    static float stale[1], fresh[1];
    static int current_device;
    #define cudaPointerGetAttributes(a, p) ((a)->type = (p) == stale, (a)->device = 1, cudaSuccess)
    #define cudaGetDevice(device) (*(device) = current_device, cudaSuccess)
    #define cudaSetDevice(device) (current_device = (device), cudaSuccess)
    #define cudaDeviceSynchronize() (fresh[0] = current_device == 1 ? 7 : 0, cudaSuccess)
    #define cudaMemcpy(to, from, size, kind) (memcpy(to, fresh, size), cudaSuccess)
    #define cudaGetLastError() cudaSuccess
    #define cudaGetErrorString(status) "failed"
"""


def test_device_memory_is_waited_for_and_copied(tmp_path):
    (tmp_path / "cuda_runtime_api.h").write_text(FAKE_CUDA)
    body = """
        const float host[] = {3};
        ULPSCOPE_DUMP("device", ULPSCOPE_F32, stale, 1);
        ULPSCOPE_DUMP("host", ULPSCOPE_F32, host, 1);
        printf("%d", current_device);
    """
    port = Port(tmp_path, body, arguments=["-I.", "-DCUDART_VERSION"])
    assert port.run().stdout == "0"
    assert [array.item() for array in us.load(port.dump).values()] == [7, 3]


def test_the_variable_switches_it_on_and_may_name_a_folder(tmp_path):
    port = Port(tmp_path, TWO_STAGES + 'printf("%d", ulpscope_dump_enabled());')
    assert port.run(OTHER="1").stdout == port.run(ULPSCOPE_DUMP="").stdout == "0"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["port", "port.c"]
    (tmp_path / "old").mkdir()
    for folder in "old", "new/":
        assert port.run(ULPSCOPE_DUMP=folder).stdout == "1"
        assert list(us.load(tmp_path / folder)) == ["z", "a"]


def test_a_crash_leaves_the_earlier_stages(tmp_path):
    port = Port(tmp_path, TWO_STAGES + "raise(9);", before="#include <signal.h>")
    assert port.run().returncode == -signal.SIGKILL
    assert list(us.load(port.dump)) == ["z", "a"]


def test_a_dump_that_is_cut_anywhere_gives_whole_tensors_or_a_message(tmp_path):
    port = Port(tmp_path, TWO_STAGES)
    port.run()
    contents = port.dump.read_bytes()
    first_end = 8 + 16 + 16 + 8 + 24
    for length in range(len(contents)):
        port.dump.write_bytes(contents[:length])
        if length < first_end:
            with pytest.raises(us.Error):
                us.load(port.dump)
        elif length > first_end:
            with pytest.warns(us.Note, match="Did the port crash"):
                assert list(us.load(port.dump)) == ["z"]
            assert us.diff(port.dump, port.dump).verdict == "undecided"


def test_threads_and_source_files_share_one_dump(tmp_path):
    (tmp_path / "worker.cpp").write_text(
        """#include <ulpscope/dump.h>
        extern "C" void* work(void* name) {
          int32_t values[3000];
          for (int32_t step = 0; step < 50; ++step) {
            for (int32_t& value : values) value = *static_cast<char*>(name) * 100 + step;
            ULPSCOPE_DUMP(static_cast<char*>(name), ULPSCOPE_I32, values, 3000);
          }
          return nullptr;
        }"""
    )
    subprocess.run(["c++", "-c", "-fno-exceptions", f"-I{HEADER.parents[1]}", "worker.cpp"], cwd=tmp_path, check=True)
    body = """
        char names[4][2] = {"a", "b", "c", "d"};
        pthread_t threads[4];
        for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, names[i]);
        for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
        ULPSCOPE_DUMP("last", ULPSCOPE_U8, names, 8);
    """
    port = Port(tmp_path, body, before="void* work(void*);", arguments=["worker.o"])
    port.run()
    stages = us.load(port.dump)
    assert list(stages)[200:] == ["last"]
    for name in "abcd":
        steps = np.array([array for key, array in stages.items() if key.partition("#")[0] == name])
        assert (steps == ord(name) * 100 + np.arange(50)[:, None]).all()


LIBRARY = """
    #include <ulpscope/dump.h>
    void dump(const char* name, int steps) {
      int32_t values[3001];
      for (int32_t step = 0; step < steps; ++step) {
        for (int i = 0; i < 3001; ++i) values[i] = *name * 1000 + step;
        ULPSCOPE_DUMP(name, ULPSCOPE_I32, values, 3001);
      }
    }
"""


@pytest.fixture
def host(tmp_path):
    """Runs Python with two libraries, `a` and `b`, that share no symbols, and returns what they dumped."""
    (tmp_path / "library.c").write_text(LIBRARY)
    command = [*LANGUAGES["c99"][0], "-shared", "-fPIC", f"-I{HEADER.parents[1]}", "library.c", "-o", "a.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    shutil.copy(tmp_path / "a.so", tmp_path / "b.so")
    start = "import _ctypes, ctypes, os, threading; a, b = ctypes.CDLL('./a.so'), ctypes.CDLL('./b.so')\n"

    def run(script):
        environment = {"ULPSCOPE_DUMP": "stages.ulpdump"}
        subprocess.run([sys.executable, "-c", start + script], cwd=tmp_path, env=environment, check=True)
        return us.load(tmp_path / "stages.ulpdump")

    return run


@pytest.mark.parametrize(
    ("between", "names"),
    [
        ("pass", "abc"),
        ("_ctypes.dlclose(a._handle); a = ctypes.CDLL('./a.so')", "abc"),
        ("os.remove('stages.ulpdump')", "bc"),
    ],
)
def test_shared_libraries_share_one_dump_and_a_new_process_replaces_it(host, between, names):
    for _ in range(2):
        assert list(host(f"a.dump(b'a', 1); {between}; b.dump(b'b', 1); a.dump(b'c', 1)")) == list(names)


def test_a_child_process_replaces_the_dump_of_its_parent(host, tmp_path):
    Port(tmp_path, TWO_STAGES)
    assert list(host("a.dump(b'parent', 1); os.system('./port')")) == ["z", "a"]


def test_shared_libraries_may_dump_at_once(host):
    host("a.dump(b'old', 1)")
    stages = host("threading.Thread(target=a.dump, args=(b'a', 200)).start(); b.dump(b'b', 200)")
    assert len(stages) == 400
    for name in "ab":
        steps = np.array([array for key, array in stages.items() if key.partition("#")[0] == name])
        assert (steps == ord(name) * 1000 + np.arange(200)[:, None]).all()


def test_a_bad_call_is_reported_and_harms_nothing(tmp_path):
    bad = [
        '"", ULPSCOPE_F32, x, 1',
        '"n", ULPSCOPE_F32, NULL, 1',
        '"n", ULPSCOPE_F32, x, -1',
        '"n", ULPSCOPE_F32, x, INT64_MAX, 4',
        '"n", (ulpscope_format)99, x, 1',
    ]
    calls = "".join(f'printf("%d ", ULPSCOPE_DUMP({arguments}));' for arguments in [*bad, '"b", ULPSCOPE_F32, x, 1'])
    port = Port(tmp_path, TWO_STAGES + calls)
    result = port.run()
    assert (result.stdout.split(), result.stderr.count("cannot dump")) == (["-1"] * 5 + ["0"], 5)
    assert list(us.load(port.dump)) == ["z", "a", "b"]
    for path in "absent/stages", "/dev/full":
        result = port.run(ULPSCOPE_DUMP=path)
        assert (result.returncode, result.stdout.split()[-1], result.stderr.count("cannot write")) == (0, "-1", 1)
