# shellcheck shell=bash disable=SC2154 # the lists of packages are the sourcing script's
# The linters. These run in the project's root.

# sources PATTERN...: the project's files with these names, each ended by a NUL.
sources() {
    local pattern
    for pattern in "$@"; do
        find . \( -path './build*' -o -path './.*' \) -prune -o -name "$pattern" -printf '%P\0'
    done
}

# clang-tidy on each file named on standard input. One file per run, since the analyzer misjudges
# va_list in all files but its first. Its search is bounded, to keep this quick. __SCE__ makes Clang's
# immintrin.h declare only the intrinsics that a file's flags allow, which the checks then need not walk.
tidy() {
    xargs -0 -P "$(nproc)" -n 1 clang-tidy --quiet -p build-asan \
        --extra-arg={-I"$PWD",-D__SCE__,-Xclang,-analyzer-config,-Xclang,max-nodes=20000} 2>&1 |
        { grep -v 'warnings\? generated' || true; }
}

reformat() {
    sources '*.c' '*.h' | xargs -0 clang-format -i
    ruff check --quiet --fix-only
    ruff format --quiet
}

# lint [--fix]
lint() {
    configure_asan "${mpi_packages[@]}" "${python_packages[@]}" clang-format clang-tidy shellcheck lua-check tcl-dev
    compile build-asan build.ninja # so that the compile commands know every file
    enter_python_environment
    [ $# -eq 0 ] || reformat
    sources '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
    sources '*.sh' | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR dev .ci/run
    sources '*.lua' | xargs -0 luacheck --quiet --std min --max-line-length 100
    ruff check --quiet
    ruff format --quiet --check
    mypy
    sources '*.c' | tidy
}
