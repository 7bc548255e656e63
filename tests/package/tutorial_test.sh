#!/usr/bin/env bash
# Follows docs/tutorial.md from its first command to its last. usage: tutorial_test.sh BUILD_DIR
set -euo pipefail
if [[ -z ${LAMINA_TEST_README:-} ]]; then
  echo "skipped: it needs Fashion-MNIST and a release build, which scripts/test provides"
  exit 77
fi
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
ln -s "$1" build

# shellcheck source=tests/package/markdown.sh
source "$root/tests/package/markdown.sh"
blocks() { blocks_of "$root/docs/tutorial.md" "$1"; }
mkdir camera
blocks cpp >camera/main.cpp
blocks cmake >camera/CMakeLists.txt
blocks sh >commands.sh
bash -ex commands.sh | tee commands.out

# The embedded model gives the class and the probability that the command line does.
from_file=$(awk -F'\t' '$1 == "clothes/test/bag/18.png" && $2 == "bag" {print $3}' commands.out)
from_memory=$(awk '$1 == "bag:" {printf "%.4f", $2}' commands.out)
[[ -n $from_file && $from_file == "$from_memory" ]]
