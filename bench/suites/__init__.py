"""One file for each suite. `harness` says what a suite defines."""
