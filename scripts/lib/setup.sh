# shellcheck shell=bash
# Brings a checkout to the point where it runs: system packages, the Python environment, the build.
# The caller sets `root`. What this prints goes to standard error.

: "${root:?}"
venv=$root/.venv
build=$root/build/release

build_packages=(
    ca-certificates cmake cppzmq-dev curl g++ libcli11-dev libfmt-dev libhdf5-dev libhwloc-dev libhwy-dev
    libisal-dev libpcap-dev libspdlog-dev liburing-dev libzmq3-dev ninja-build nlohmann-json3-dev pkgconf
    python3-dev python3-venv
)
# Debian's versions of Boost exclude each other, so one that is there already stays.
[[ -f /usr/include/boost/version.hpp ]] || build_packages+=(libboost-dev)

# The parts that are installed only when a topology needs them.
declare -A part_packages=([dpdk]="libdpdk-dev" [xdp]="clang-19 libbpf-dev libxdp-dev")
read -ra parts <<<"${DAQLING_WITH:-}"

note() { printf '%s\n' "$*" >&2; }

die() {
    note "$@"
    exit 1
}

# Installs those of the Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        note "This system has no apt. The build needs its equivalents of these Debian packages:"
        note "  $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "Some packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    note "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2 || note "The package lists could not be updated. Trying those there are."
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null ||
        die "The packages could not be installed. As root, run: apt-get install ${missing[*]}"
}

# Installs what the build needs, what the parts asked for need, and any packages named.
install_for_build() {
    local part more packages=("${build_packages[@]}" "$@")
    for part in "${parts[@]}"; do
        [[ -v part_packages[$part] ]] || die "DAQLING_WITH has \"$part\". Choose from: ${!part_packages[*]}"
        read -ra more <<<"${part_packages[$part]}"
        packages+=("${more[@]}")
    done
    install_packages "${packages[@]}"
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local log
    log=$(mktemp)
    "$@" >"$log" 2>&1 || {
        cat "$log" >&2
        rm -f "$log"
        die "This failed: $*"
    }
    rm -f "$log"
}

# Makes .venv, with what pyproject.toml requires and any extras named. The package itself is used from the checkout.
prepare_python() {
    local stamp=$venv/ready${1:+-$1} python=python3 requirements site
    [[ $stamp -nt $root/pyproject.toml && $(<"$stamp") == "$root" ]] && return
    if [[ ! -f $venv/root || $(<"$venv/root") != "$root" ]]; then
        # The system's own goes with the headers that apt installs, and every user can run it.
        /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && python=/usr/bin/python3
        "$python" -c 'import tomllib' 2>/dev/null || die "Python 3.11 or later is needed."
        quietly "$python" -m venv --clear "$venv"
        printf '%s' "$root" >"$venv/root"
    fi
    mapfile -t requirements < <("$venv/bin/python" - "$root/pyproject.toml" "$@" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    settings = tomllib.load(file)
project = settings["project"]
extras = [requirement for extra in sys.argv[2:] for requirement in project["optional-dependencies"][extra]]
print(*settings["build-system"]["requires"], *project["dependencies"], *extras, sep="\n")
PYTHON
    )
    note "Installing into $venv with pip: ${requirements[*]}"
    quietly "$venv/bin/python" -m pip install "${requirements[@]}"
    site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    printf '%s\n' "$root/scripts" "$build" >"$site/daqling.pth"
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec "$(dirname "$(readlink -f "$0")")/python" -P -m daqling "$@"\n' >"$venv/bin/daq"
    chmod +x "$venv/bin/daq"
    printf '%s' "$root" | tee "$venv/ready" >"$stamp"
}

# Configures a CMake preset, passing on any further arguments. A build folder that was moved is started afresh.
configure() {
    local preset=$1 fresh=()
    shift
    grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$root/build/$preset/CMakeCache.txt" || fresh=(--fresh)
    quietly cmake -S "$root" --preset "$preset" "${fresh[@]}" "$@"
}

# Compilers take about a gigabyte each, so there are no more of them than cores, or than memory allows.
compiler_count() {
    local cores gigabytes
    cores=$(nproc)
    gigabytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
    echo $((gigabytes < 1 ? 1 : gigabytes < cores ? gigabytes : cores))
}

# Whether nothing has changed since `build_product`. It writes nothing, so a built checkout can be read-only.
is_built() {
    local part
    for part in "${parts[@]}"; do
        [[ -f $build/daqling/lib/daqling/${part}_reader.so ]] || return 1
    done
    [[ -f $build/built && $(<"$build/built") == "$root" && -f $venv/ready && -x $venv/bin/python ]] &&
        [[ -z $(cd "$root" && find CMakeLists.txt CMakePresets.json pyproject.toml cmake configs/formats daqling_core \
            modules scripts/bindings scripts/lib test/bench -newer "$build/built" ! -name '*.md' -print -quit) ]]
}

# Passes its arguments to CMake.
build_product() {
    mkdir -p "$build"
    printf '%s' "$root" >"$build/building"
    configure release "$@"
    note "Building. From scratch, this takes about three minutes on two cores."
    if [[ -t 2 ]]; then
        cmake --build "$build" --parallel "$(compiler_count)" >&2 || die "The build failed."
    else
        quietly cmake --build "$build" --parallel "$(compiler_count)"
    fi
    # Where Python may not write its cache, each call would compile the package anew.
    quietly "$venv/bin/python" -m compileall -q "$root/scripts/daqling"
    mv "$build/building" "$build/built"
}

# Whether this is root, called through sudo by the checkout's owner.
is_owners_sudo() { ((EUID == 0 && ${SUDO_UID:-0} != 0)) && [[ $(stat -c %u "$root") == "$SUDO_UID" ]]; }

# Runs a command while no other set-up of this checkout does.
exclusively() {
    mkdir -p "$root/build" 2>/dev/null || true
    [[ -w $root/build ]] || die "$root needs to be built, and you cannot write there. Its owner can run scripts/daq --version."
    (
        flock 9
        "$@"
    ) 9<"$root/build"
}
