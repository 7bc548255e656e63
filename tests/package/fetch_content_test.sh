#!/usr/bin/env bash
# Builds tests/package/consumer with Lamina from a local git repository, through FetchContent. It compiles
# the libraries again, so .ci/run calls it, and scripts/test does not.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

git init --quiet --initial-branch=main repository
git -C repository --work-tree="$root" add --all
git -C repository -c user.name=test -c user.email= commit --quiet --message "The working tree"

configure() {
  cmake -S "$root/tests/package/consumer" -B consumer -G Ninja -DLAMINA_URL="file://$folder/repository" \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@"
}
command_of() { grep "\"command\".*$1\"" consumer/compile_commands.json; }

echo "A parent with no build type keeps its own flags, and gets optimised kernels."
configure
[[ $(command_of consumer/train.cpp) != *\ -[OWfD]* ]]
[[ $(command_of product_kernels.cpp) == *\ -O3\ * ]]

echo "The parent builds and passes, here with no optimisation and few kernels, which is quickest to compile."
configure -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG="-O0 '-DLAMINA_SKIPPED_TARGETS=HWY_SSE4|HWY_AVX3'"
cmake --build consumer --parallel "$(nproc)"
ctest --test-dir consumer --output-on-failure

echo "The parent has only its own tests and installed files."
[[ $(ctest --test-dir consumer --show-only) == *"Total Tests: 2" ]]
cmake --install consumer --prefix installed
[[ ! -e installed ]]
echo "FetchContent: passed"
