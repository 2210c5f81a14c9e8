#!/usr/bin/env bash
# Threaded servers and runtimes with fault handlers of their own, with every block trapped.
RAVELIN_OPTIONS=profile=trap exec "$(dirname "$0")/../../scripts/real-programs" --quick redis go
