# shellcheck shell=bash
# Gets the programs of the tests' Kubernetes. They are unpacked into the build folder, so no service is installed.

: "${root:?}"
kubernetes_from_conda=(etcd kubernetes-client=1.34 kubernetes-node=1.34 kubernetes-server=1.34)
kubernetes_from_debian=(containerd containernetworking-plugins runc)

# Where that cannot be done, the tests that need them skip and say why.
install_kubernetes() {
    local folder=$root/build/kubernetes wanted="${kubernetes_from_conda[*]} ${kubernetes_from_debian[*]}" package
    [[ -f $folder/ready && $(<"$folder/ready") == "$wanted" ]] && return
    ((EUID == 0)) && command -v micromamba >/dev/null && command -v apt-get >/dev/null || return 0
    install_packages libseccomp2 openssl
    note "Unpacking into $folder, with micromamba and apt-get: $wanted"
    rm -rf "$folder"
    mkdir -p "$folder/debian"
    quietly micromamba create --yes --prefix "$folder/conda" --channel conda-forge "${kubernetes_from_conda[@]}"
    apt-get update -qq >&2 || note "The package lists could not be updated. Trying those there are."
    quietly env --chdir "$folder" apt-get download "${kubernetes_from_debian[@]}"
    for package in "$folder"/*.deb; do
        dpkg -x "$package" "$folder/debian"
        rm "$package"
    done
    printf '%s' "$wanted" >"$folder/ready"
}
