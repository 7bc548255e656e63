#!/usr/bin/env bash
# Tests the package that a build tree holds. usage: python_test.sh BUILD_DIR [OPTION OF pytest...]
set -euo pipefail
if [[ -z ${LAMINA_TEST_PYTHON:-} ]]; then
  echo "skipped: it needs pytest, scikit-learn and pandas, which scripts/test provides"
  exit 77
fi
export LAMINA_BUILD_DIR=$1 PYTHONPATH=$1/python PYTHONDONTWRITEBYTECODE=1
exec "$LAMINA_TEST_PYTHON" -m pytest --quiet "$(dirname "$0")/python" "${@:2}"
