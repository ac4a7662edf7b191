# shellcheck shell=bash disable=SC2154 # root and the lists of packages are the sourcing script's
# The build folders. Compiling the library is most of what CI costs, so each build serves many uses:
#   build          optimised: the tests, the Python extension, the examples, the benchmarks
#   build-asan     Clang with ASan and UBSan: the tests again, the fuzzers, clang-tidy, Clang's warnings
#   build-threads  ThreadSanitizer, which cannot be combined with ASan
#   build-clang    optimised by Clang, outside CI

# Runs a command, and shows its output, on standard error, only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2; return 1; }
}

# configure FOLDER [MESON OPTIONS]. Some packages come only with the verbs that use them, and a folder
# from before that must then look again.
configure() {
    local folder=$root/$1 extension=false state
    ! has_python || extension=true
    local options=(-Dmpi="$(feature_of libopenmpi-dev)" -Dluajit_tests="$(feature_of "${luajit_packages[@]}")"
        -Dextension="$extension" "${@:2}")
    state="${options[*]} $(command -v lua5.4 || true) $(pkg-config --modversion tcl 2>/dev/null || true)"
    if [ ! -f "$folder/build.ninja" ]; then
        quietly meson setup "$folder" "$root" -Dauto_features=enabled ${CI:+-Dwerror=true} "${options[@]}"
    elif [ "$(cat "$folder/packages" 2>/dev/null)" != "$state" ]; then
        quietly meson setup --reconfigure "$folder" "$root" "${options[@]}"
    fi
    echo "$state" >"$folder/packages"
}

# compile FOLDER [TARGETS]. Standard output stays free for what the verb itself prints.
compile() {
    local folder=$root/$1
    shift
    if [ -t 2 ]; then
        ninja -C "$folder" "$@" >&2
    else
        quietly ninja -C "$folder" "$@"
    fi
}

# Line tables are all that a sanitizer's report needs, and full debug information is slow to make.
sanitizer_options=(-Dbuildtype=plain -Doptimization=1 -Dc_args=-g1)

configure_asan() {
    require "${build_packages[@]}" clang libclang-rt-dev llvm "$@"
    CC=clang configure build-asan "${sanitizer_options[@]}" -Db_sanitize=address,undefined -Db_lundef=false -Dfuzz=true
}

# Tests and fuzzers start through this. A sanitizer cannot cope with as random an address space as newer
# kernels give, and a fuzzer's run repeats only if its addresses do.
launcher=()
fix_addresses() {
    # shellcheck disable=SC2034
    ! setarch -R true 2>/dev/null || launcher=(setarch -R)
}
