# shellcheck shell=bash
# Shared by the scripts in this folder.

# Installs those of the given Debian packages that are missing.
require_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt. Install what these Debian packages hold, if you have not:" >&2
    printf '  %s\n' "$@" >&2
    return 0
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs the Python tools that the checks and scripts/wheel use into $python_tools. Debian 12 lacks
# some and has old releases of others, so they come from PyPI.
python_tools=.cache/python-tools
require_python_tools() {
  local tools=(auditwheel==6.8.2 mypy==2.5.0 numpy==2.4.6 pandas==3.1.2 patchelf==0.19.3.0
    pillow==13.0.0 pytest==9.2.0 ruff==0.17.8 scikit-learn==1.9.1 wheel==0.48.0)
  [[ $(cat "$python_tools/installed" 2>/dev/null) != "${tools[*]}" ]] || return 0
  require_packages python3-venv
  python3 -m venv --clear "$python_tools"
  "$python_tools/bin/pip" install --quiet --disable-pip-version-check "${tools[@]}" >&2
  echo "${tools[*]}" >"$python_tools/installed"
}
