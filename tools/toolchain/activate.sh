# Sourced by tools/bazel and tools/lint. Creates the pinned toolchain on first use and puts it on
# PATH. Each folder is named after the hash of its specification, so a change of version gives
# Bazel new paths and no cached result outlives it.

specifications=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
fingerprint() { sha256sum <"$specifications/$1" | cut -c1-12; }

toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/sortilege/$(fingerprint environment.yml)
packages=$toolchain/venvs/$(fingerprint requirements.txt)

# once STAMP FUNCTION: runs FUNCTION until it has succeeded, in one process at a time.
once() {
  [[ -e $1 ]] && return
  mkdir -p "$(dirname "$toolchain")"
  (
    flock 9
    [[ -e $1 ]] && exit
    "$2" >&2
    touch "$1"
  ) 9>"$toolchain.lock"
}

create_toolchain() {
  local client
  client=$(type -P "${MAMBA_EXE:-micromamba}" mamba "${CONDA_EXE:-conda}" | head -n 1) || true
  if [[ -z $client ]]; then
    echo "The build needs micromamba, mamba or conda on PATH. To install micromamba, see"
    echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    exit 1
  fi
  rm -rf "$toolchain" # what an interrupted attempt left
  # Strict priority keeps out the packages of any other channel that the user has configured.
  CONDA_CHANNEL_PRIORITY=strict \
    "$client" env create --yes --quiet --prefix "$toolchain" --file "$specifications/environment.yml"
  # conda's gcc would write this folder into every binary as its RUNPATH.
  sed -i 's/-rpath [^ }]*//' "$toolchain"/lib/gcc/*/*/specs
}

create_venv() { "$toolchain/bin/python" -I -m venv --system-site-packages --without-pip "$packages"; }

pip_install() {
  "$packages/bin/python" -I -m pip install --progress-bar off -r "$specifications/requirements.txt"
}

# PyTorch is a 3 GB download, which a wheel build does without.
install_packages() { once "$packages/installed" pip_install; }

once "$toolchain/created" create_toolchain
once "$packages/created" create_venv

export PATH=$packages/bin:$toolchain/bin:$PATH
export CC=$toolchain/bin/x86_64-conda-linux-gnu-gcc
export CUDA_PATH=$toolchain
export JAVA_HOME=$toolchain/lib/jvm
export SORTILEGE_TOOLCHAIN=$toolchain
export SORTILEGE_PYTHON=$packages/bin/python
