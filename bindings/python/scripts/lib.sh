# shellcheck shell=bash
# Sourced by the Python package's scripts: makes the environment that builds, checks and tests it.
source "$(dirname "${BASH_SOURCE[0]}")/../../../scripts/lib.sh"

VENV=$TOOLS/python
cd bindings/python
if ! cmp -s requirements-dev.txt "$VENV/requirements-dev.txt"; then
  python3 -m venv "$VENV"
  "$VENV/bin/pip" install -q --disable-pip-version-check -r requirements-dev.txt
  cp requirements-dev.txt "$VENV/"
fi
