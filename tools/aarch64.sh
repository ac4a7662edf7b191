# shellcheck shell=bash
# A root with Debian's aarch64 libraries, for cross-compiling. It changes nothing in the system.

# fetch_aarch64 FOLDER PACKAGE...: with package lists of its own, so that apt's stay as they are.
fetch_aarch64() {
    local apt=$1/apt package
    local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$apt" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt")
    mkdir -p "$apt/lists/partial" "$apt/archives/partial"
    touch "$apt/status"
    apt-get "${options[@]}" update >&2 || true # one broken source may have nothing to do with these
    (cd "$apt" && apt-get "${options[@]}" download "${@:2}" >&2)
    for package in "$apt"/*.deb; do
        dpkg-deb --extract "$package" "$1/root"
    done
}

# prepare_aarch64 FOLDER: leaves meson's cross file there as cross.ini.
prepare_aarch64() {
    local libraries=$1/root/usr/lib/aarch64-linux-gnu
    [ ! -f "$1/cross.ini" ] || return 0
    echo "Fetching OpenBLAS and cmocka for aarch64." >&2
    fetch_aarch64 "$1" libopenblas-pthread-dev libopenblas0-pthread libgfortran5 libcmocka-dev libcmocka0
    cat >"$1/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-cpu', 'cortex-a72', '-L', '/usr/aarch64-linux-gnu', '-E', 'LD_LIBRARY_PATH=$libraries:$libraries/openblas-pthread']

[properties]
sys_root = '$1/root'
pkg_config_libdir = ['$libraries/pkgconfig', '$libraries/openblas-pthread/pkgconfig']

[built-in options]
c_link_args = ['-L$libraries', '-Wl,-rpath-link,$libraries:$libraries/openblas-pthread']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
}
