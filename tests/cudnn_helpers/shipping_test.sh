#!/usr/bin/env bash
# The two ways in which the module leaves the build tree: installed, and in gpu-check's bundle.
# usage: shipping_test.sh BUILD_FOLDER STAND_IN_MODULE ANY_SHARED_LIBRARY
set -euo pipefail
project=$(cd "$(dirname "$0")/../.." && pwd)
build=$1 stand_in=$2 any_library=$3
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "FAILED: $1" >&2
  cat output >&2
  exit 1
}

# Runs a command in a bare environment, with a driver that has no GPU.
# usage: expect STATUS TEXT [NAME=VALUE...] COMMAND...
expect() {
  local status=0
  env -i PATH=/usr/bin:/bin LD_LIBRARY_PATH="$work/driver" "${@:3}" >output 2>&1 || status=$?
  ((status == $1)) || fail "status $status and not $1 from ${*:3}"
  grep -q -- "$2" output || fail "no \"$2\" from ${*:3}"
}
mkdir driver traces
cp "$any_library" driver/libcuda.so.1

echo "An installed tree that has moved finds its own module."
cmake --install "$build" --prefix installed >output
if grep -q stand_in output; then fail "the stand-in was installed"; fi
mv installed moved
expect 3 "calling init: $work/moved/.*/lamina/liblamina_cudnn.so" LD_DEBUG=files \
  moved/bin/lamina summary "$project/examples/conv_pool.json" --helpers cudnn

echo "The bundle starts from an empty folder, and gets as far as asking for a GPU."
BUILD_DIR=$build "$project/scripts/gpu-check" pack bundle.tar.gz
tar -xf bundle.tar.gz
bundle=$work/lamina-gpu-check
expect 3 "CUDA failed to find a GPU" LD_DEBUG=files LD_DEBUG_OUTPUT=traces/of "$bundle/gpu-check" run

echo "It loaded only its own libraries, the C library and NVIDIA's."
trace=$(grep -l "calling init: $bundle/bin/liblamina_cudnn.so" traces/*)
sed -n 's/.*calling init: //p' "$trace" >output
if grep -Ev "^$bundle/|/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|cuda|cudart|cublas(Lt)?|cudnn[a-z_]*))\.so" output; then
  fail "the libraries above came from this machine"
fi

echo "The run step goes through on the stand-in, with a small network in place of the examples."
find "$bundle/examples" -type f ! -name 'every_*.json' -delete
cp "$bundle"/examples/{every_layer,small}.json
rm traces/*
expect 4 "rehearsal" LAMINA_CUDNN_MODULE="$stand_in" LD_DEBUG=files LD_DEBUG_OUTPUT=traces/of \
  SEEDS=0 "$bundle/gpu-check" run
for name in {,graph-}probes "Every layer" random-{networks,sequences,blocks}-0 bench-small{,-no-graph} \
  auto{,-sequence,-causal,-pixel,-patch} \
  validate-{{{,sequence-,causal-,pixel-,patch-}layers,small}-{float{16,32,64},bfloat16},timed-search,no-graph}; do
  grep -q "^$name: passed" results/report.txt || fail "$name did not pass"
done
[[ $(grep -m1 -E '^(Every layer|bench|race)' results/report.txt) == Every* ]] ||
  fail "timing came before the verdict"
[[ $(grep -ho 'calling init: .*libopenblas.*' traces/* | sort -u) == \
  "calling init: $bundle/lib/libopenblas.so" ]] || fail "OpenBLAS did not come from the bundle alone"

echo "The stand-in's vectors cannot pass for a GPU's."
expect 2 "not recorded on a GPU" LAMINA_CUDNN_MODULE="$stand_in" \
  "$bundle/bin/lamina_cudnn_probe" replay results/stand_in_vectors.safetensors

echo "A check that hangs holds up no other, and what it printed is kept."
printf '#!/bin/sh\necho "stuck in $*"\nexec sleep 600\n' >"$bundle/bin/lamina_cudnn_probe"
expect 1 "^probes: FAILED for lack of time" LAMINA_CUDNN_MODULE="$stand_in" CHECK_SECONDS=1 \
  "$bundle/gpu-check" run hung layers
grep -q "^Every layer: FAILED" hung/report.txt || fail "there was no verdict"
grep -q "stuck in graphs" hung/log.txt || fail "the log of the check was lost"

echo "A run that is killed keeps the results that it had."
set -m # gives the run a process group of its own
env -i PATH=/usr/bin:/bin LD_LIBRARY_PATH="$work/driver" TMPDIR="$work" \
  LAMINA_CUDNN_MODULE="$stand_in" "$bundle/gpu-check" run killed layers >output 2>&1 &
until grep -qs "/validate-layers-float32 <==" killed/log.txt; do
  kill -0 $! || fail "the run ended with no result for the layers"
  sleep 0.1
done
kill -KILL -- -$!
grep -q "^validate-layers-float32: passed" killed/report.txt || fail "the result was lost"
