# shellcheck shell=bash
# Finds the packages that are missing, and installs them on Debian and Ubuntu.

# shellcheck disable=SC2034 # read by the script that sources this one
build_packages=(gcc libc6-dev binutils meson ninja-build pkg-config libopenblas-dev libjemalloc-dev
    zlib1g-dev libminizip-dev libjansson-dev libpcre2-dev libutf8proc-dev libcmocka-dev liblua5.4-dev
    libcsv-dev libstb-dev libexif-dev)
# shellcheck disable=SC2034
luajit_packages=(luajit libluajit-5.1-dev lua-compat53-dev)
# shellcheck disable=SC2034
mpi_packages=(libopenmpi-dev openmpi-bin)
# shellcheck disable=SC2034
python_packages=(ca-certificates python3-dev python3-venv libdlpack-dev)

python_headers() {
    python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'
}

# Looks for the thing and not for the package, so that any other way of installing it counts.
is_present() {
    case $1 in
    libc6-dev) echo '#include <stdio.h>' | cc -E - ;;
    binutils) command -v readelf ;;
    ninja-build) command -v ninja ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libjemalloc-dev) pkg-config --exists jemalloc ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    libminizip-dev) pkg-config --exists minizip ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libpcre2-dev) pkg-config --exists libpcre2-8 ;;
    libutf8proc-dev) pkg-config --exists libutf8proc ;;
    libcsv-dev) echo '#include <csv.h>' | cc -E - ;;
    libstb-dev) pkg-config --exists stb ;;
    libexif-dev) pkg-config --exists libexif ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    liblua5.4-dev) pkg-config --exists lua5.4 || pkg-config --exists lua-5.4 ;;
    liblua5.[23]-dev) pkg-config --exists "${1:3:6}" ;;
    liblua5.1-0-dev) pkg-config --exists lua5.1 ;;
    libluajit-5.1-dev) pkg-config --exists luajit ;;
    lua-compat53-dev) printf '#if !__has_include(<lua5.1/compat-5.3.h>)\n#error\n#endif\n' | cc -E - ;;
    tcl-dev) pkg-config --exists tcl ;;
    libdlpack-dev) echo '#include <dlpack/dlpack.h>' | cc -E - ;;
    python3-dev) [ -f "$(python_headers)/Python.h" ] ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) echo '#include <stdio.h>' | aarch64-linux-gnu-gcc -E - ;;
    libopenmpi-dev) pkg-config --exists mpi-c || pkg-config --exists ompi-c ;;
    graphviz) command -v dot ;;
    ca-certificates) [ -s /etc/ssl/certs/ca-certificates.crt ] ;;
    openmpi-bin) command -v mpirun ;;
    libclang-rt-dev) compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*" ;;
    debootstrap) PATH=$PATH:/usr/sbin command -v debootstrap ;;
    llvm) command -v llvm-symbolizer ;;
    qemu-user) command -v qemu-aarch64 ;;
    lua-check) command -v luacheck ;;
    dataset-fashion-mnist) [ -f /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz ] ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

# feature_of PACKAGE...: the value of a meson feature that needs them all.
feature_of() {
    local package
    for package in "$@"; do
        is_present "$package" || { echo disabled; return; }
    done
    echo enabled
}

# Whether the Python extension can be built.
has_python() {
    is_present python3-dev && is_present libdlpack-dev && python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'
}

# require PACKAGE...: Debian's names. All that it says goes to standard error.
require() {
    local package missing=() as_root=()
    for package in "$@"; do
        is_present "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0

    echo "Missing packages: ${missing[*]}" >&2
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-env}" >/dev/null; then
        echo "Those are Debian's names. Install them or their equals, and run this again." >&2
        [[ ${missing[*]} != *fashion* ]] || echo "The demo also takes its data as --data DIR." >&2
        exit 1
    fi
    echo "Installing them with ${as_root[*]:+sudo }apt-get." >&2
    # One broken source makes an update fail, and may have nothing to do with these packages.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
    for package in "${missing[@]}"; do
        is_present "$package" || { echo "$package is installed, and the build does not find it." >&2; exit 1; }
    done
}
