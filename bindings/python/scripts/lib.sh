# shellcheck shell=bash
# Sourced by the Python package's scripts: makes the environment that builds, checks and tests it.
source "$(dirname "${BASH_SOURCE[0]}")/../../../scripts/lib.sh"

# need_environment FOLDER REQUIREMENTS [PYTHON VERSION]: without a version, it uses this machine's Python.
need_environment() {
  cmp -s "$2" "$1/$2" && return
  if [ $# = 2 ]; then
    python3 -m venv "$1"
  elif [ ! -d "$1" ]; then
    have micromamba || { echo "Install micromamba, to fetch Python $3 from conda-forge, and run this again." >&2; return 1; }
    micromamba create -y -q -p "$1" -c conda-forge "python=$3" pip
  fi
  "$1/bin/python" -m pip install -q --disable-pip-version-check --root-user-action ignore -r "$2"
  cp "$2" "$1/"
}

VENV=$TOOLS/python
cd bindings/python
need_environment "$VENV" requirements-dev.txt
