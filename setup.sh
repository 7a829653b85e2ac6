#!/usr/bin/env bash
# Installs what is missing and builds. Then:
#   ./setup.sh EXPERIMENT.toml [runner options]   runs the experiment
#   ./setup.sh --test                             runs the tests
# LIBTORCH=<prefix> picks a LibTorch, PYTHON=<interpreter> an environment, and CMAKE_ARGS is passed to CMake.
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd)
build=${HEADROOM_BUILD:-$root/build}
venv=$root/.venv
testing=OFF
[[ ${1:-} == --test ]] && testing=ON

install_packages() {
  local missing=() package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "No apt here, so taking your equivalents of these as installed: ${missing[*]}"
    return
  fi
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

has_module() { "$1" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$2'))"; }

# Our own environment sees the packages of the user's, if that has torch, and never changes them.
make_venv() {
  [[ -x $venv/bin/python ]] && return
  "$python" -m venv "$venv"
  has_module "$python" torch || return 0
  "$python" -c 'import site; print(*site.getsitepackages(), site.getusersitepackages(), sep="\n")' \
    >"$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')/outer.pth"
}

# pip does not touch the network for what is already installed.
pip_install() { make_venv && "$venv/bin/python" -m pip install -q --disable-pip-version-check "$@"; }

# For images, Parquet and Lance. Everything else builds without them, so a machine that cannot fetch them goes on.
install_data_packages() {
  local wanted=("pyarrow>=25" "pylance>=15") cuda
  cuda=$("$python" -c 'import importlib.metadata as m; print(*m.requires("torch"))' 2>/dev/null | grep -oE 'cudnn-cu[0-9]+' | head -1) || true
  [[ $cuda == cudnn-cu12 ]] && wanted+=(nvidia-nvjpeg-cu12)
  [[ $cuda == cudnn-cu13 ]] && wanted+=("nvidia-nvjpeg==13.0.*")
  pip_install --retries 1 "${wanted[@]}" || echo "Going on without: ${wanted[*]}"
}

# The S3 server of the tests, which skip without it.
install_garage() {
  [[ -n ${HEADROOM_GARAGE:-} || -x $venv/garage/bin/garage ]] || command -v garage >/dev/null && return
  local conda
  for conda in micromamba mamba conda; do
    command -v $conda >/dev/null || continue
    $conda create -y -q -p "$venv/garage" --override-channels -c conda-forge garage && return
  done
  echo "The S3 tests will skip: they need garage on the PATH, or micromamba or conda to install it from conda-forge"
}

prepare() {
  install_packages g++ cmake ninja-build pkg-config python3-dev python3-venv libfmt-dev libtomlplusplus-dev \
    nlohmann-json3-dev libcli11-dev libzstd-dev libblosc-dev libzip-dev zlib1g-dev liblz4-dev libbz2-dev liblzma-dev \
    libjpeg-dev libpng-dev libgloo-dev
  python=${PYTHON:-python3}
  has_module "$python" torch || [[ ! -x $venv/bin/python ]] || python=$venv/bin/python
  if ! has_module "$python" torch && [[ -z ${LIBTORCH:-} && ! -e ${CONDA_PREFIX:-/usr}/lib/libtorch_cpu.so ]]; then
    echo "Installing torch 2.11.0 into $venv"
    pip_install torch==2.11.0 numpy
    python=$venv/bin/python
  fi
  install_data_packages
  if [[ $testing == ON ]]; then
    install_packages doctest-dev
    grep -qs '^ID=debian' /etc/os-release && install_packages chromium # Ubuntu has only a snap
    make_venv
    has_module "$venv/bin/python" torch || pip_install torch==2.11.0
    pip_install "torch==$("$venv/bin/python" -c 'import importlib.metadata as m; print(m.version("torch"))')" \
      torchvision -r "$root/tests/requirements.txt"
    install_garage
  fi
  # shellcheck disable=SC2086  # CMAKE_ARGS is a list of words
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DHEADROOM_TESTS=$testing \
    -DPython3_EXECUTABLE="$("$python" -c 'import sys; print(sys.executable)')" \
    -DHEADROOM_DATA_PYTHON="$venv/bin/python" ${CMAKE_ARGS:-}
  # A compiler that has read LibTorch holds about 3 GiB.
  local jobs=$(($(awk '/MemAvailable/ {print $2}' /proc/meminfo) / 3000000))
  cmake --build "$build" -j $((jobs < 1 ? 1 : jobs < $(nproc) ? jobs : $(nproc)))
}

prepare >&2
if [[ $testing == ON ]]; then
  ctest --test-dir "$build" --output-on-failure -j "$(nproc)"
  OMP_NUM_THREADS=1 HEADROOM_BUILD=$build exec "$venv/bin/python" -m pytest -q -rs -n 2 "$root/tests" "${@:2}"
elif (($#)); then
  exec "$build/bin/runner" "$@"
fi
