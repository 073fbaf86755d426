# shellcheck shell=bash
# Sourced by the other scripts: installs what they need, and nothing that is already there.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ulpscope

build_packages=(ccache cmake g++ libcli11-dev libdeflate-dev libfmt-dev libhwy-dev liblz4-dev libminizip-dev libpng-dev
  libprotozero-dev libssl-dev libtbb-dev libtomlplusplus-dev libzstd-dev ninja-build nlohmann-json3-dev pkg-config
  zlib1g-dev libgmock-dev libgtest-dev)
test_packages=(chromium git python3-dev python3-venv)
cmake_options=()

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on as if the equivalents of these are installed: $*" >&2
    return
  fi
  local missing=() as_root=() package
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Puts the test oracles and the linters first on PATH. They live in the user's cache, so checkouts share them. Later
# builds include the Python package.
use_python_environment() {
  local prefix=$cache/environment requirements=$root/scripts/requirements.txt
  if [[ ! -e $prefix/created ]]; then
    rm -rf "$prefix"
    echo "Creating a Python environment in $prefix"
    # Later releases than 2.14 cannot write the TorchScript that some tests read.
    # PyPI's PyTorch brings several GB of CUDA libraries, so conda-forge's CPU build comes first where it can be had.
    if command -v micromamba >/dev/null; then
      micromamba create -q -y -p "$prefix" -c conda-forge python=3.13 pip pytorch-cpu=2.14 clang-tools=22.1 clang-22
      # That PyTorch needs the environment's libstdc++, and a wheel that is imported before it would load the system's.
      echo "import ctypes; ctypes.CDLL('$prefix/lib/libstdc++.so.6')" >"$prefix/lib/python3.13/site-packages/libstdcxx.pth"
    else
      python3 -m venv "$prefix"
      "$prefix/bin/python" -m pip install -q "torch==2.14.*" "clang-format==22.1.*" "clang-tidy==22.1.*"
    fi
    touch "$prefix/created"
  fi
  if ! cmp -s "$requirements" "$prefix/requirements.txt"; then
    "$prefix/bin/python" -m pip install -q --root-user-action=ignore -r "$requirements"
    cp "$requirements" "$prefix/requirements.txt"
  fi
  PATH=$prefix/bin:$PATH
  cmake_options=(-DULPSCOPE_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$prefix/bin/python")
}

# Configures build/. In CI, warnings are errors.
configure() {
  local preset=default
  [[ -z ${CI-} ]] || preset=ci
  cmake -S "$root" --preset $preset "${cmake_options[@]}" >/dev/null
}

build() {
  configure
  cmake --build "$root/build" --parallel "$(nproc)" --target "$@"
}

# Builds in build-sanitize/ with the sanitizers. It uses clang, since only clang has libFuzzer.
build_sanitized() {
  install_system_packages "${build_packages[@]}" clang-19 libclang-rt-19-dev
  cmake -S "$root" --preset sanitize >/dev/null
  cmake --build "$root/build-sanitize" --parallel "$(nproc)" --target "$@"
}
