# shellcheck shell=bash
# Sourced by every script: moves to the repository's root and installs programs on demand.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=$ROOT/.tools
export PATH=$TOOLS/bin:$PATH:/usr/sbin
cd "$ROOT"
mkdir -p "$TOOLS/bin"

have() { command -v "$1" >/dev/null; }

# need_apt PROGRAM PACKAGE
need_apt() {
  have "$1" && return
  have apt-get || { echo "Install $1 (Debian's package: $2) and run this again." >&2; return 1; }
  local root=()
  [ "$(id -u)" = 0 ] || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" >/dev/null
}

# need_conda PROGRAM PACKAGE
need_conda() {
  have "$1" && return
  have micromamba || { echo "Install $1, or micromamba to fetch it from conda-forge, and run this again." >&2; return 1; }
  micromamba create -y -q -p "$TOOLS/conda/$1" -c conda-forge "$2"
  ln -sf "$TOOLS/conda/$1/bin/$1" "$TOOLS/bin/$1"
}

# need_pip PROGRAM REQUIREMENT
need_pip() {
  [ -x "$TOOLS/bin/$1" ] && return
  [ -d "$TOOLS/venv" ] || python3 -m venv "$TOOLS/venv"
  "$TOOLS/venv/bin/pip" install -q "$2"
  ln -sf "$TOOLS/venv/bin/$1" "$TOOLS/bin/$1"
}

# run_each FOLDER [NAME...]: runs the named scripts in the folder, or all of them.
run_each() {
  local folder=$1 script
  shift
  [ $# -gt 0 ] || set -- "$folder"/*
  for script in "$@"; do
    echo "== $folder/${script##*/}"
    "$folder/${script##*/}"
  done
}
