#!/usr/bin/env bash
# cli/flags.cpp adds a flag to a message of the library by matching a phrase. This checks that the
# library still has each phrase, so that a rewording cannot drop a hint unseen.
# usage: flag_hints_test.sh ARCHIVE...
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mapfile -t phrases < <(sed -n 's/^    {"\([^"]*\)",.*/\1/p' "$root/cli/flags.cpp")
((${#phrases[@]} > 10))
for phrase in "${phrases[@]}"; do
  grep -qF -- "$phrase" "$@" || { echo "no message of the library has \"$phrase\"" && exit 1; }
done
