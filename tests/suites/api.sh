#!/usr/bin/env bash
# Nothing public has changed unnoticed.
exec "$(dirname "$0")/../../scripts/api"
