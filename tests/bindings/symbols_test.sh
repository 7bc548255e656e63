#!/usr/bin/env bash
# The library exports what its header declares and nothing else. usage: symbols_test.sh LIBRARY
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

declared=$(grep -oP '^(lamina_status|const char\*|int32_t) \Klamina_\w+' \
  "$root/bindings/c/include/lamina/lamina.h" | sort)
exported=$(nm --dynamic --defined-only "$1" | awk '$2 != "A" {sub(/@.*/, "", $3); print $3}' | sort)
[[ $declared == *lamina_network_fit* ]]
diff <(echo "$declared") <(echo "$exported")
[[ $(readelf --dynamic "$1") == *"soname: [liblamina_c.so.1]"* ]]
