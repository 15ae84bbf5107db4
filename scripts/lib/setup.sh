# shellcheck shell=bash
# Shared by the scripts: installs what is missing, and builds. All that it prints goes to standard error.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=$project/build/tools
# Debian's own Python, which is the one that sees Debian's python3-* packages.
python=/usr/bin/python3

say() { printf '==> %s\n' "$*" >&2; }

die() {
  say "$*"
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo: $*"
  fi
}

update_package_lists() {
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq >&2
  lists_updated=yes
}

# Installs the packages of the named groups in packages.txt.
need_packages() {
  command -v apt-get >/dev/null || die "these scripts are for Debian 12; docs/development.md says how to build elsewhere"
  local group package missing=()
  for group in "$@"; do
    while read -r package; do
      [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done < <(sed -n "s/^$group: //p" "$project/scripts/lib/packages.txt" | tr ' ' '\n')
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove \
    "${missing[@]}" </dev/null >&2
}

# Unpacks Debian's server packages under build/tools. Installing them would start their services.
need_servers() {
  local package
  mkdir -p "$tools"
  for package in "$@"; do
    if [[ ! -d $tools/$package ]]; then
      say "Unpacking Debian's $package into build/tools"
      update_package_lists
      (cd "$tools" && apt-get download -qq -o APT::Sandbox::User=root "$package" >&2)
      dpkg-deb -x "$tools/${package}"_*.deb "$tools/$package.partial"
      mv "$tools/$package.partial" "$tools/$package"
      rm "$tools/${package}"_*.deb
    fi
    export PATH=$tools/$package/usr/bin:$tools/$package/usr/sbin:$PATH
  done
}

# Puts a release of prometheus_client under build/tools/client-VERSION. Fails if it cannot be had.
need_client() {
  local target=$tools/client-$1
  [[ ! -d $target/prometheus_client ]] || return 0
  say "Fetching prometheus_client $1"
  mkdir -p "$tools"
  if command -v micromamba >/dev/null &&
    micromamba create -q -y -p "$target" -c conda-forge --no-deps "prometheus_client=$1" >&2; then
    [[ ! -d $target/site-packages ]] || mv "$target"/site-packages/* "$target"
  else
    need_packages pip
    "$python" -m pip install -q --retries 1 --no-deps --target "$target" "prometheus_client==$1" >&2 || true
  fi
  [[ -d $target/prometheus_client ]]
}

# build DIRECTORY TARGET [CMAKE_OPTION...]
build() {
  local directory=$project/$1 target=$2
  shift 2
  local generator=()
  [[ -f $directory/CMakeCache.txt ]] || generator=(-G Ninja)
  [[ -x $directory/multiproc-exporter ]] || say "Building in $directory; the first time takes a few minutes"
  cmake -S "$project" -B "$directory" "${generator[@]}" --log-level=WARNING "$@" >/dev/null
  cmake --build "$directory" --target "$target" --parallel "$(nproc)" |
    sed -u '/^ninja: no work to do/d' >&2
}
