#!/usr/bin/env bash
# Uses CPack's .tar.gz from a folder of its own, as a user would, and looks into the .deb.
# usage: package_test.sh BUILD_DIR
set -euo pipefail
if [[ -z ${LAMINA_TEST_README:-} ]]; then
  echo "skipped: it needs a release build, which scripts/test provides"
  exit 77
fi
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

cpack --config "$1/CPackConfig.cmake" -G TGZ -B packages
mkdir moved
tar -xf packages/lamina-*.tar.gz -C moved --strip-components=1
if grep -rIlF -e "$root" -e "$1" moved; then fail "these files name the source or build folder"; fi
moved/bin/lamina summary moved/share/lamina/examples/lenet.json >/dev/null

echo "Each public header stands alone."
(cd moved/include && find lamina -name '*.hpp' ! -name mpi.hpp -print0) |
  xargs -0 -P "$(nproc)" -I {} c++ -std=c++20 -fsyntax-only -Imoved/include -include {} -xc++ /dev/null

echo "A CMake project trains and predicts."
cmake -S "$root/tests/package/consumer" -B consumer -G Ninja -DCMAKE_PREFIX_PATH="$folder/moved"
cmake --build consumer
ctest --test-dir consumer --output-on-failure
if [[ -x consumer/converters ]]; then (cd consumer && ./converters && test -s xor.onnx); fi
if [[ -x consumer/predict_on_gpu ]]; then
  mkdir driver
  c++ -shared -xc++ /dev/null -o driver/libcuda.so.1 # a driver with no GPU
  (cd consumer && LD_LIBRARY_PATH=../driver LD_DEBUG=files ./predict_on_gpu 2>../trace)
  grep -q "calling init: $folder/moved/.*liblamina_cudnn.so" trace || fail "no module was loaded"
fi

echo "A program that only predicts is small, and needs no optional library."
strip consumer/predict
(($(stat -c %s consumer/predict) < 10000000)) || fail "it has 10 MB or more"
if ldd consumer/predict | grep -E 'lib(cu|nccl|mpi|onnx|proto|zip|jpeg|png|tiff|webp|exif|csv)'; then
  fail "it needs these"
fi

echo "pkg-config gives enough to build it."
export PKG_CONFIG_PATH
PKG_CONFIG_PATH=$(dirname "$(find "$folder/moved" -name lamina.pc)")
read -ra flags <<<"$(pkg-config --cflags --libs lamina)"
c++ "$root/tests/package/consumer/predict.cpp" "${flags[@]}" -o consumer/by_pkg_config
(cd consumer && ./by_pkg_config)

echo "A project with no C++ builds the C example, and so does pkg-config."
example=$folder/moved/share/lamina/examples/c/train_and_predict.c
mkdir only_c
cat >only_c/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(only_c C)
find_package(lamina REQUIRED COMPONENTS c)
add_executable(example "$example")
target_link_libraries(example lamina::c)
END
cmake -S only_c -B only_c/build -G Ninja -DCMAKE_PREFIX_PATH="$folder/moved" --log-level=WARNING
cmake --build only_c/build
only_c/build/example
read -ra flags <<<"$(pkg-config --cflags --libs lamina-c)"
cc -std=c99 "$example" "${flags[@]}" -o only_c/by_pkg_config
LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. only_c/by_pkg_config

echo "lamina::train writes the same model as lamina train, built by CMake or pkg-config."
"$1/examples/fashion_photos" photos 200 >/dev/null
moved/bin/lamina init photos --out photos.json --set training.epochs=2 --helpers cpu >/dev/null
moved/bin/lamina train photos.json --out by_program
read -ra flags <<<"$(pkg-config --cflags --libs lamina-training)"
c++ "$root/tests/package/consumer/photos.cpp" "${flags[@]}" -o consumer/photos_by_pkg_config
for program in photos photos_by_pkg_config; do
  rm -rf run
  output=$("consumer/$program" 2>&1) || fail "$program failed: $output"
  [[ -z $output ]] || fail "the library printed $output"
  cmp run/model.safetensors by_program/model.safetensors
done

echo "The shell completes commands, options and their values."
# shellcheck source=cli/completion.bash
source moved/share/bash-completion/completions/lamina
completes() {
  COMP_WORDS=(lamina "${@:2}") COMP_CWORD=$(($# - 1))
  _lamina moved/bin/lamina "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  [[ ${COMPREPLY[*]} == "$1" ]] || fail "${*:2} gave \"${COMPREPLY[*]}\", and not \"$1\""
}
completes "train trace" tra
completes --resume train --res
completes "cpu cudnn" bench --helpers c
completes "" train config

if command -v dpkg-shlibdeps >/dev/null; then
  echo "The .deb depends on what the program links, and not on CUDA."
  cpack --config "$1/CPackConfig.cmake" -G DEB -B packages
  depends=$(dpkg-deb --field packages/lamina_*.deb Depends)
  [[ $depends == *libopenblas0-openmp* && $depends == *libhwy* && $depends != *libcu* ]] ||
    fail "it depends on $depends"
fi
