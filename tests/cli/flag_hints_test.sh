#!/usr/bin/env bash
# cli/flags.cpp adds a flag to a message of the library by matching a phrase. This checks that the
# library still has each phrase, so that a rewording cannot drop a hint unseen.
set -euo pipefail
cd "$(dirname "$0")/../.."
mapfile -t phrases < <(sed -n 's/^    {"\([^"]*\)",.*/\1/p' cli/flags.cpp)
((${#phrases[@]} > 10))

# The library's source on one line. Adjacent string literals are joined as the compiler joins them,
# and naming("x", ...) becomes the prefix that it gives a message.
source=$(find nn loaders converters training -name '*.cpp' -exec cat {} + | tr -d '\n' |
  sed 's/" *"//g; s/naming("\([^"]*\)",/\1: /g')
for phrase in "${phrases[@]}"; do
  [[ $source == *"$phrase"* ]] || { echo "no message of the library has \"$phrase\"" && exit 1; }
done
