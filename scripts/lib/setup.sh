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
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq </dev/null >&2
  lists_updated=yes
}

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

is_offered() { [[ $(LC_ALL=C apt-cache policy "$1") == *"Candidate: "[0-9]* ]]; }

# Prints the packages of the named groups in packages.txt, as this system names them.
packages_of() {
  local group choices package
  for group in "$@"; do
    while read -r choices; do
      for package in ${choices//|/ }; do
        if [[ $choices != *"|"* ]] || is_installed "$package"; then echo "$package" && continue 2; fi
      done
      update_package_lists
      for package in ${choices//|/ }; do
        if is_offered "$package"; then echo "$package" && continue 2; fi
      done
      [[ $choices == *"|" ]] || die "this system offers none of ${choices//|/, }; see docs/development.md"
    done < <(sed -n "s/^$group: //p" "$project/scripts/lib/packages.txt" | tr ' ' '\n')
  done
}

install_missing() {
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove \
    "${missing[@]}" </dev/null >&2
}

# Installs the packages of the named groups.
need_packages() {
  command -v apt-get >/dev/null || die "these scripts need apt; docs/development.md says how to build elsewhere"
  local packages
  packages=$(packages_of "$@")
  # shellcheck disable=SC2086
  install_missing $packages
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

# Puts that release of Biome under build/tools/biome. Debian's ESLint is too old to parse the page.
need_biome() {
  local target=$tools/biome
  [[ $("$target/bin/biome" --version 2>/dev/null) != *" $1" ]] || return 0
  say "Fetching Biome $1"
  rm -rf "$target"
  if ! command -v micromamba >/dev/null || ! micromamba create -q -y -p "$target" -c conda-forge "biome=$1" >&2; then
    command -v npm >/dev/null || need_packages npm
    npm install --silent --global --prefix "$target" "@biomejs/biome@$1" >&2
  fi
}

# Puts conda-forge's vLLM under build/tools/vllm. It is built for CUDA, so it goes in alone, beside libraries for a CPU.
need_vllm() {
  local target=$tools/vllm
  [[ ! -f $target/package/bin/vllm ]] || return 0
  command -v micromamba >/dev/null || die "vLLM is installed by micromamba, which is missing"
  say "Installing vLLM 0.10.2 into build/tools"
  micromamba create -q -y -p "$target/runtime" -c conda-forge python=3.11 'pytorch=2.8.0=cpu*' 'pydantic>=2.11.7' \
    'transformers>=4.55.2,<5' aiohttp blake3 cachetools cbor2 cloudpickle diskcache einops fastapi filelock gguf lark \
    msgspec numpy openai openai-harmony partial-json-parser pillow prometheus_client protobuf psutil py-cpuinfo pybase64 \
    python-json-logger pyyaml pyzmq regex requests scipy sentencepiece setproctitle tiktoken tokenizers tqdm uvloop \
    watchfiles >&2
  micromamba search -c conda-forge --json 'vllm=0.10.2=*py311*' |
    "$python" -c 'import json, sys; print("@EXPLICIT", json.load(sys.stdin)["result"]["pkgs"][0]["url"], sep="\n")' \
      >"$target/package.txt"
  micromamba create -q -y -p "$target/package" -f "$target/package.txt" >&2
}

# Puts conda-forge's kube-apiserver and etcd under build/tools/kubernetes. Debian has no API server.
need_kubernetes() {
  local target=$tools/kubernetes
  if [[ ! -x $target/bin/kube-apiserver ]]; then
    command -v micromamba >/dev/null || die "kube-apiserver is installed by micromamba, which is missing"
    say "Installing kube-apiserver and etcd into build/tools"
    micromamba create -q -y -p "$target" -c conda-forge kubernetes-server=1.34 etcd >&2
  fi
  export PATH=$PATH:$target/bin
}

# build DIRECTORY TARGET [CMAKE_OPTION...]
build() {
  local directory=$project/$1 target=$2
  shift 2
  local generator=()
  [[ -f $directory/CMakeCache.txt ]] || generator=(-G Ninja)
  [[ -f $directory/.ninja_log ]] || say "Building in $directory; the first time takes a few minutes"
  cmake -S "$project" -B "$directory" "${generator[@]}" --log-level=WARNING "$@" >/dev/null
  cmake --build "$directory" --target "$target" --parallel "$(nproc)" |
    sed -u '/^ninja: no work to do/d' >&2
}
