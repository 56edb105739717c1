# shellcheck shell=bash
# Sourced by every script: moves to the repository's root and installs programs on demand.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$ROOT"
mkdir -p .tools/bin
# Virtual environments remember their path, so it must not lead through a link.
TOOLS=$(cd .tools && pwd -P)
export PATH=$TOOLS/bin:$PATH:/usr/sbin

have() { command -v "$1" >/dev/null; }

fail() {
  echo "$*" >&2
  exit 1
}

# at_least OLDEST COMMAND...: whether the first version number that the command prints is OLDEST or later.
at_least() {
  local oldest=$1 printed
  shift
  printed=$("$@" 2>/dev/null) && [[ $printed =~ [0-9]+(\.[0-9]+)* ]] &&
    printf '%s\n' "$oldest" "${BASH_REMATCH[0]}" | sort -C -V
}

# link_tools PATH...: puts programs before all others of their names, for these scripts alone.
link_tools() {
  ln -sf "$@" "$TOOLS/bin"
  hash -r
}

# apt_get ARGUMENT...: apt-get as root, with fresh lists.
apt_get() {
  local run=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if [ "$(id -u)" != 0 ]; then
    have sudo || fail "There is no sudo. As root, run: apt-get $*"
    run=(sudo "${run[@]}")
  fi
  [ -n "${APT_LISTS_ARE_FRESH:-}" ] || "${run[@]}" update
  export APT_LISTS_ARE_FRESH=1
  "${run[@]}" "$@" >/dev/null
}

# apt_install PACKAGE...
apt_install() {
  have apt-get || fail "Install what Debian calls $*, and run this again."
  echo "Installing $*" >&2
  apt_get install -y --no-install-recommends --no-remove "$@"
}

# apt_offers PACKAGE [OLDEST]: whether this system's own packages include it.
apt_offers() {
  have apt-get && apt_get check &&
    at_least "${2:-0}" sed -nE 's/^ *Candidate: ([0-9]+:)?//p' <(LC_ALL=C apt-cache policy "$1")
}

# conda_install NAME PACKAGE...: makes the environment $TOOLS/conda/NAME.
conda_install() {
  have micromamba || fail "Install $1, or micromamba to fetch it from conda-forge, and run this again."
  echo "Installing ${*:2}" >&2
  micromamba create -y -q -p "$TOOLS/conda/$1" -c conda-forge "${@:2}"
}

# need_apt PROGRAM PACKAGE
need_apt() { have "$1" || apt_install "$2"; }

# need_conda PROGRAM PACKAGE
need_conda() {
  have "$1" && return
  conda_install "$1" "$2"
  link_tools "$TOOLS/conda/$1/bin/$1"
}

# want_conda PROGRAM PACKAGE: the same, for a program that is done without where there is no micromamba.
want_conda() { ! have micromamba || need_conda "$@"; }

need_python() {
  need_apt python3 python3
  at_least 3.11 python3 --version || fail "The tests need Python 3.11 or later. Put one first on PATH as python3."
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
}

# need_pip PROGRAM REQUIREMENT
need_pip() {
  [ -x "$TOOLS/bin/$1" ] && return
  need_python
  [ -x "$TOOLS/venv/bin/pip" ] || python3 -m venv "$TOOLS/venv"
  "$TOOLS/venv/bin/pip" install -q "$2"
  link_tools "$TOOLS/venv/bin/$1"
}

# Zig compiles C for other systems and links against older C libraries. `cargo-zigbuild` is cargo with Zig for both.
need_zig() {
  need_pip python-zig ziglang==0.16.0
  need_pip cargo-zigbuild cargo-zigbuild==0.24.1
  export CARGO_ZIGBUILD_PYTHON_PATH=$TOOLS/venv/bin/python
}

# left_out WHAT: says that something cannot run without micromamba. In CI, that is a failure.
left_out() {
  [ -z "${CI:-}" ] || fail "CI leaves nothing out. Install micromamba for $1"
  echo "For want of micromamba, this run leaves out $1" | tee -a "${LEFT_OUT:-/dev/null}" >&2
}

# Repeats what `left_out` has said when this script ends, where it will be seen.
list_left_out_at_exit() {
  LEFT_OUT=$(mktemp)
  export LEFT_OUT
  trap 'cat "$LEFT_OUT" >&2; rm "$LEFT_OUT"' EXIT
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
