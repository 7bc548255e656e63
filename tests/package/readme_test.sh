#!/usr/bin/env bash
# Runs every command in the README and docs/start.md, then builds the C++ examples of that page and
# docs/data.md against an installed Lamina and runs them. usage: readme_test.sh BUILD_DIR
set -euo pipefail
if [[ -z ${LAMINA_TEST_README:-} ]]; then
  echo "skipped: it needs Fashion-MNIST and a release build, which scripts/test provides"
  exit 77
fi
root=$(cd "$(dirname "$0")/../.." && pwd)
export BUILD_DIR=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
ln -s "$root/scripts" "$root/examples" .
ln -s "$BUILD_DIR" build

# shellcheck source=tests/package/markdown.sh
source "$root/tests/package/markdown.sh"
blocks() { blocks_of "$root/${2:-docs/start.md}" "$1"; }
# Succeeds if a line of a file starts with a label, and the number after that is at least a bound.
at_least() { awk -F': ' -v label="$2" -v bound="$3" '$1 == label && $2 + 0 >= bound {ok = 1} END {exit !ok}' "$1"; }

# All but the command that is running this test, and pip's, which wheel_test.sh runs with the Python.
{ blocks sh README.md && blocks sh; } | grep -vE '^(scripts/test|pip )' >commands.sh
bash -ex commands.sh | tee commands.out
at_least commands.out 'test accuracy' 0.91
grep -q '^PASSED' commands.out
grep -qP '^photos/test/bag/18.png\tbag\t' commands.out

cmake --install "$BUILD_DIR" --prefix prefix >/dev/null
prefix/bin/lamina --version
mkdir example
blocks cpp >example/main.cpp
diff example/main.cpp examples/train_and_predict.cpp
blocks cmake >example/CMakeLists.txt
blocks cpp docs/data.md >example/photo.cpp
cat >>example/CMakeLists.txt <<'END'
add_executable(photo photo.cpp)
target_link_libraries(photo lamina::loaders)
END
cmake -S example -B example/build -DCMAKE_PREFIX_PATH="$folder/prefix" --log-level=WARNING
cmake --build example/build
example/build/example | tee example.out
at_least example.out 'training accuracy' 0.8
example/build/photo photos-run/model.safetensors photos/test/bag/18.png | tee photo.out
at_least photo.out bag 0.5
