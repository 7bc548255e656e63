#!/usr/bin/env bash
# Runs the pip command and the Python of docs/start.md in a clean virtual environment, and then does the
# same with the wheel. It builds the package again, so .ci/run calls it, and scripts/test does not.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

fail() {
  echo "FAILED: $1" >&2
  exit 1
}
# shellcheck source=tests/package/markdown.sh
source "$root/tests/package/markdown.sh"
blocks() { blocks_of "$root/docs/start.md" "$1"; }
run_example() {
  blocks python | python - | tee python.out
  awk '$1 == "accuracy:" && $2 >= 0.8 {ok = 1} END {exit !ok}' python.out
  lamina validate "$root/examples/conv_pool.json" --layers conv2d --set training.batch_size=2 | tail -1
}

python3 -m venv venv
PATH=$folder/venv/bin:$PATH
echo "pip installs the checkout."
(cd "$root" && blocks sh | grep '^pip ' | PIP_QUIET=1 CMAKE_ARGS=${CMAKE_FLAGS:-} bash -e)
run_example

echo "The wheel is small, serves any Python 3, and carries its libraries."
wheel=$("$root/scripts/wheel" dist)
[[ $wheel == *-py3-none-manylinux* ]] || fail "its name is $wheel"
(($(stat -c %s "$wheel") < 25000000)) || fail "it has 25 MB or more"
pip install --quiet --force-reinstall --no-deps "$wheel"
run_example
package=$(echo "$folder"/venv/lib/python3*/site-packages/lamina)
[[ -e $package/py.typed && -s $package.libs/licences/libtiff6 ]] || fail "a file is missing"
LD_DEBUG=files python -c 'import lamina as l; l.Network([l.layers.Output(2)], input=[3]).validate()' 2>trace
grep -q "calling init: $package/liblamina_openblas.so" trace || fail "it has no OpenBLAS of its own"
if grep 'calling init: /' trace | grep -v "$folder\|python" |
  grep -vE '/(ld-|lib(c|m|z|dl|rt|util|ffi|expat|bz2|lzma|gcc_s|pthread|stdc\+\+)\.so)'; then
  fail "it needs these from the system"
fi

if [[ -e $package/liblamina_cudnn.so ]]; then
  echo "The package finds its GPU module where there is a driver."
  mkdir driver
  c++ -shared -xc++ /dev/null -o driver/libcuda.so.1 # a driver with no GPU
  cuda=$(ldd "$root/build-wheel/liblamina_cudnn.so" | awk '/libcu/ {sub("/[^/]*$", "", $3); print $3}')
  LD_LIBRARY_PATH=driver:${cuda//$'\n'/:} LD_DEBUG=files python -c 'import lamina; lamina.info()' 2>trace
  grep -q "calling init: $package/liblamina_cudnn.so" trace || fail "no module was loaded"
fi
echo "wheel: passed"
