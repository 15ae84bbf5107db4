# shellcheck shell=bash disable=SC2154
# Builds the static program, for this machine or the other architecture. Source setup.sh first.

# own_apt ARCHITECTURE ARGUMENT...: apt-get on the system's own mirrors, with its state under build/tools. So it needs
# neither root nor a change to the system, for source packages or for another architecture's.
own_apt() {
  local state=$tools/apt-$1 origin
  local options=(-qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User=root
    -o "Dir::State=$state" -o Dir::State::status=/dev/null -o "Dir::Cache=$state" -o Debug::NoLocking=1
    -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  shift
  mkdir -p "$state"/{lists,archives}/partial
  update_package_lists
  origin=$(sed -n 's/^ID=//p' /etc/os-release)
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' "Created-By: Packages" "Origin: ${origin^}" |
    sort -u | sed 's/.*/deb &\ndeb-src &/' >"$state/sources.list"
  apt-get "${options[@]}" update >&2
  apt-get "${options[@]}" "$@" >&2
}

# need_source NAME PACKAGE: puts the source of an installed package in build/tools/sources/NAME.
need_source() {
  local wanted target=$tools/sources/$1
  wanted=$(dpkg-query -W -f='${source:Package}=${source:Version}' "$2")
  [[ $(cat "$target.version" 2>/dev/null) != "$wanted" ]] || return 0
  say "Fetching the source of $wanted"
  rm -rf "$target" "$target.partial"
  mkdir -p "$target.partial"
  (cd "$target.partial" && own_apt "$(dpkg --print-architecture)" source --only-source "$wanted")
  mv "$target.partial"/*/ "$target"
  rm -r "$target.partial"
  echo "$wanted" >"$target.version"
}

# need_sysroot ARCHITECTURE: unpacks the libraries for it in build/tools/sysroot-ARCHITECTURE.
need_sysroot() {
  local top=$tools/sysroot-$1 libraries package link
  [[ ! -d $top ]] || return 0
  say "Fetching the libraries for $1"
  rm -rf "$tools/apt-$1" "$top.partial"
  mapfile -t libraries < <(packages_of libraries)
  own_apt "$1" install -y --download-only --no-install-recommends "${libraries[@]}"
  for package in "$tools/apt-$1"/archives/*.deb; do dpkg-deb -x "$package" "$top.partial"; done
  [[ -e $top.partial/lib ]] || ln -s usr/lib "$top.partial/lib"
  find "$top.partial" -lname '/*' | while read -r link; do ln -sfnr "$top.partial$(readlink "$link")" "$link"; done
  mv "$top.partial" "$top"
}

# build_static ARCHITECTURE: sets static_build to the build directory, sysroot to the root of its libraries, and triplet.
build_static() {
  need_packages build libraries static
  need_source fmt libfmt-dev
  need_source prometheus-cpp prometheus-cpp-dev
  local directory=build options=(-DCMAKE_BUILD_TYPE=Release "-DMULTIPROC_STATIC_SOURCES=$tools/sources")
  sysroot=
  triplet=$(dpkg-architecture "-a$1" -qDEB_HOST_GNU_TYPE 2>/dev/null)
  if [[ $1 != "$(dpkg --print-architecture)" ]]; then
    install_missing "g++-${triplet/_/-}"
    need_sysroot "$1"
    directory=build/$1 sysroot=$tools/sysroot-$1
    export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triplet/pkgconfig:$sysroot/usr/share/pkgconfig
    # With -B, the C library is the sysroot's, which gets security updates, and not the cross compiler's own.
    options+=(-DCMAKE_SYSTEM_NAME=Linux "-DCMAKE_SYSTEM_PROCESSOR=${triplet%%-*}" "-DCMAKE_CXX_COMPILER=$triplet-g++"
      "-DCMAKE_SYSROOT=$sysroot" "-DCMAKE_EXE_LINKER_FLAGS=-B\"$sysroot/usr/lib/$triplet\""
      "-DCMAKE_LIBRARY_ARCHITECTURE=$triplet")
  fi
  static_build=$project/$directory
  [[ -f $static_build/CMakeCache.txt ]] || options+=(-DBUILD_TESTING=OFF)
  # The linker warns that glibc would load the host's modules, which static_start.cc prevents.
  build "$directory" static "${options[@]}" 2>&1 |
    sed -u "/: in function \`.*':$/d; /in statically linked applications requires\|linker garbage collection/d" >&2
}

# The installed packages whose code is in the static program: by the linker's map, and those that have no archive.
linked_packages() {
  local archives
  mapfile -t archives < <(grep -oP '^/.*/\K[^/]+\.a(?=\()' "$static_build/static/link.map" | sort -u)
  {
    dpkg-query -S "${archives[@]/#//usr/lib/*/}" | sed 's/[:,].*//' | grep -v -e '-cross$' -e '^lib32' -e '^libx32'
    packages_of libraries | grep -E '^libboost[0-9]|^libcli11|^libfmt|^prometheus-cpp'
  } | sort -u
}

# Prints "SOURCE VERSION PACKAGE" once for each source package that is linked.
linked_sources() {
  # shellcheck disable=SC2016
  local package format='${source:Package} ${source:Version} ${Package}\n'
  for package in $(linked_packages); do
    if [[ -n $sysroot ]]; then
      dpkg-deb -W --showformat="$format" "$tools/apt-${sysroot##*-}/archives/${package}"_*.deb
    else
      dpkg-query -W -f="$format" "$package"
    fi
  done | sort -u -k 1,1
}

# write_licences DIRECTORY: a file for each library, the common texts that those refer to, and an index.
write_licences() {
  local source version package text
  mkdir -p "$1"
  cp "$project/packaging/NOTICE" "$1/NOTICE"
  linked_sources | while read -r source version package; do
    cp "$sysroot/usr/share/doc/$package/copyright" "$1/$source.txt"
    echo "  $source $version" >>"$1/NOTICE"
  done
  grep -ohP '/usr/share/common-licenses/\K[\w.-]*\w' "$1"/*.txt | sort -u | while read -r text; do
    [[ ! -f /usr/share/common-licenses/$text ]] || cp "/usr/share/common-licenses/$text" "$1/$text"
  done
}
