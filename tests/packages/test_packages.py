"""Each way to install, in a clean environment outside the checkout.

The builds are given the compiler and the flags of the main build, so that ccache has nearly all of their objects.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import BUILD, REPOSITORY, unavailable

DEMO = REPOSITORY / "examples" / "demo"
SYSTEM_PYTHON = Path("/usr/bin/python3")
# What every Linux with the same or a newer glibc has, by the manylinux standard.
BASE_LIBRARIES = {"libc", "libm", "libstdc++", "libgcc_s", "libz", "libdl", "libpthread", "librt"}
# What programs that were linked with an earlier release look for.
STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
SYMBOLS = [
    f"_ZN8ulpscope2v13runERK{STRING}RKNS0_7TensorsERKSt6vectorIS6_SaIS6_EE",
    f"_ZN8ulpscope2v14diffERKNS0_7TensorsES3_RKSt6vectorI{STRING}SaISA_EE",
    f"_ZN8ulpscope2v15checkERK{STRING}RKNS0_7TensorsESB_RKSt6vectorIS6_SaIS6_EE",
]


def cached(variable):
    return re.search(rf"^{variable}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def call(*command, cwd, status=0, **variables):
    """Returns its standard output, or for a failure both streams."""
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "CONDA_PREFIX", "ULPSCOPE_WGPU")
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    result = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + (result.stderr if status else "")


def build_with_pip(python, *arguments, cwd):
    if not shutil.which("ccache"):
        unavailable("without ccache, this would build everything again")
    setting = f"-DULPSCOPE_WARNINGS_AS_ERRORS={cached('ULPSCOPE_WARNINGS_AS_ERRORS')}"
    call(python, "-m", "pip", *arguments, cwd=cwd, CXX=cached("CMAKE_CXX_COMPILER"), CMAKE_ARGS=setting)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository with the files of the working tree, committed or not."""
    if not (REPOSITORY / ".git").exists():
        unavailable("this is not a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(REPOSITORY / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel_environment(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build_with_pip(sys.executable, "wheel", "--no-build-isolation", "--no-deps", clone, cwd=folder)
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    install = ["--python", "venv/bin/python", "install", "--no-compile", *folder.glob("ulpscope-*manylinux*.whl")]
    call(sys.executable, "-m", "pip", *install, cwd=folder)
    return folder / "venv"


@pytest.fixture(scope="module")
def git_environment(clone, tmp_path_factory):
    """Of the system's Python, with pip's own isolated build."""
    if not SYSTEM_PYTHON.exists():
        unavailable("there is no system Python")
    folder = tmp_path_factory.mktemp("git")
    call(SYSTEM_PYTHON, "-m", "venv", "venv", cwd=folder)
    build_with_pip(folder / "venv/bin/python", "install", "--no-compile", f"git+{clone.as_uri()}", cwd=folder)
    return folder / "venv"


def do_the_main_job(environment, folder):
    """Compiles a port with the installed header, and finds its bug from Python and with the command."""
    python = environment / "bin" / "python"
    include = call(python, "-c", "import ulpscope; print(ulpscope.get_include(), end='')", cwd=folder)
    assert Path(include).is_relative_to(environment)
    call("c++", "-std=c++20", f"-I{include}", DEMO / "port.cpp", "-o", "port", cwd=folder)
    call("./port", DEMO, "--bug", cwd=folder, ULPSCOPE_DUMP="dump")
    model, inputs = str(DEMO / "model.onnx"), str(DEMO / "input.f32")
    script = f"import ulpscope; print(ulpscope.check({model!r}, 'dump', {inputs!r}, precision='f16'))"
    report = call(python, "-c", script, cwd=folder)
    assert "DIFFERS (attention_scale)" in report
    words = ["check", model, "dump", "--inputs", inputs, "--precision", "f16"]
    assert call(environment / "bin" / "ulpscope", *words, cwd=folder, status=1) == report


def test_the_wheel_does_the_main_job(wheel_environment, tmp_path):
    do_the_main_job(wheel_environment, tmp_path)


def test_the_wheel_runs_a_cuda_kernel(wheel_environment, tmp_path):
    launch = REPOSITORY / "tests" / "python" / "kernel" / "twice.toml"
    script = f"import ulpscope; print(ulpscope.run({str(launch)!r}, [1.5, -4.0])['output'].tolist())"
    assert call(wheel_environment / "bin" / "python", "-c", script, cwd=tmp_path) == "[3.0, -8.0]\n"


def test_the_wheel_needs_only_numpy_and_the_base_system(wheel_environment):
    (packages,) = wheel_environment.glob("lib/*/site-packages")
    assert sorted(path.name.partition("-")[0] for path in packages.glob("*.dist-info")) == ["numpy", "ulpscope"]
    assert (packages / "ulpscope" / "py.typed").exists()
    for binary in [*packages.glob("ulpscope/_core*.so"), packages / "ulpscope" / "bin" / "ulpscope"]:
        linked = re.findall(r"(\S+)\.so\S* => (\S+)", call("ldd", binary, cwd=packages))
        assert {name for name, path in linked if not path.startswith(str(packages))} <= BASE_LIBRARIES
        assert any(name.startswith("libtbb") for name, _ in linked)


@pytest.mark.parametrize("modules", ["ulpscope, torch", "torch, ulpscope"])
def test_the_wheel_shares_a_process_with_pytorch(wheel_environment, tmp_path, modules):
    # -S keeps this environment's start-up files from loading any library first.
    path = os.pathsep.join([*map(str, wheel_environment.glob("lib/*/site-packages")), *filter(None, sys.path)])
    script = f"""if True:
        import {modules}, ssl
        assert ulpscope.__file__.startswith({str(wheel_environment)!r})
        a = torch.randn(600, 600)
        for _ in range(3):
            ulpscope.assert_close(ulpscope.ordered_matmul(a, a), a @ a, rtol=0, atol=1e-3)
        try:
            ulpscope.load("absent")
        except ulpscope.Error:
            print("done")
    """
    assert call(sys.executable, "-S", "-c", script, cwd=tmp_path, PYTHONPATH=path) == "done\n"


def test_a_git_url_installs_and_does_the_main_job(git_environment, tmp_path):
    do_the_main_job(git_environment, tmp_path)


def test_the_webgpu_extra_lets_python_and_the_command_run_wgsl(git_environment, tmp_path):
    python, command = (git_environment / "bin" / name for name in ("python", "ulpscope"))
    model, port, inputs = (str(REPOSITORY / "examples/wgsl" / name) for name in ("model.onnx", "f16.toml", "x.npy"))
    words = ["check", model, port, "--inputs", inputs, "--precision", "f16"]
    # Away from the copy that scripts/webgpu keeps.
    here = {"cwd": tmp_path, "XDG_CACHE_HOME": str(tmp_path)}
    assert "extra [webgpu]" in call(command, *words, status=2, **here)

    call(python, "-m", "pip", "install", "--no-compile", "ulpscope[webgpu]", cwd=tmp_path)
    script = f"import ulpscope; print(ulpscope.check({model!r}, {port!r}, {inputs!r}, precision='f16'))"
    assert call(python, "-c", script, **here) == call(command, *words, **here)


def test_a_cmake_project_finds_and_uses_the_installed_library(tmp_path):
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "first", cwd=tmp_path)
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    shutil.copytree(REPOSITORY / "examples" / "consumer", tmp_path / "consumer")
    call("cmake", "-G", "Ninja", "-S", "consumer", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    call("cmake", "--build", "build", cwd=tmp_path)
    assert "rounding: " in call("build/consumer", DEMO, cwd=tmp_path)
    assert "differs: " in call("build/consumer", DEMO, "1.1", cwd=tmp_path, status=1)
    call("build/consumer", "absent", cwd=tmp_path, status=2)
    assert call(prefix / "bin" / "ulpscope", "--version", cwd=tmp_path).startswith("ulpscope ")

    (library,) = prefix.glob("lib*/**/libulpscope.so")
    exported = call("nm", "--dynamic", "--defined-only", library, cwd=tmp_path)
    assert re.findall(r" T (\S+)", exported) == SYMBOLS
    assert library.readlink().name == "libulpscope.so.1"
    assert sorted(path.name for path in (prefix / "include").rglob("*.h")) == ["dump.h", "ggml.h", "ulpscope.h"]


def test_a_build_without_its_libraries_names_their_packages(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CLI11", "TBB")]
    assert "apt-get install libcli11-dev libtbb-dev\n" in call(
        "cmake", "-GNinja", REPOSITORY, *hidden, cwd=tmp_path, status=1
    )
