# shellcheck shell=bash
# What the tests' hosts run: sshd, and a library that sets a process's clock. The caller has sourced setup.sh.

: "${root:?}"

# The packages are unpacked and not installed, so that the tests enable no service on this machine.
unpack_ssh_rig() {
    local rig=$root/build/ssh-rig packages=(openssh-server libwrap0 libfaketime) package
    [[ -d $rig ]] && return
    if ! command -v apt-get >/dev/null; then
        note "This system has no apt, so the tests of hosts over SSH will be skipped."
        return
    fi
    note "Unpacking into $rig: ${packages[*]}"
    rm -rf "$rig.new"
    mkdir -p "$rig.new"
    (
        cd "$rig.new" || exit
        # The package lists may be old, or gone.
        apt-get download -qq "${packages[@]}" 2>/dev/null && exit
        ((EUID != 0)) || apt-get update -qq >&2
        quietly apt-get download "${packages[@]}"
    )
    for package in "$rig.new"/*.deb; do
        dpkg -x "$package" "$rig.new"
        rm "$package"
    done
    mv "$rig.new" "$rig"
}
