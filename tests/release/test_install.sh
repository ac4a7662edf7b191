#!/usr/bin/env bash
# What `meson install` gives, and the ways that docs/install.md shows to build against it.
# Arguments: the source folder, and a build folder with every feature.
source "$(dirname "$0")/../project/tap.sh"
source "$1/tools/mpi.sh"
root=$1 build=$2
unset LD_LIBRARY_PATH LUA_CPATH_5_4 # they lead to the build folder

meson install -C "$2" --no-rebuild --quiet --destdir "$scratch/installed" >&2
prefix=$(dirname "$(find "$scratch/installed" -type d -name bin)")
sed -i "s|^prefix=.*|prefix=$prefix|" "$(find "$prefix" -name pkgconfig)"/*.pc
libraries=$(dirname "$(find "$prefix" -name libebbgrad.a)")
minor_version=$(sed -n 's/^Version: \(.*\)\..*/\1/p' "$libraries/pkgconfig/ebbgrad.pc")

# Makes a folder with the README's program, and enters it.
enter_project() {
    cd "$(mktemp -d -p "$scratch")" || return
    code_blocks c <"$root/README.md" >main.c
}

use_the_prefix() {
    export PKG_CONFIG_PATH=$libraries/pkgconfig LD_LIBRARY_PATH=$libraries
}

expect_training() {
    "$1" | grep '^step 200  loss 0\.0'
}

the_readme_program_builds_with_pkg_config() {
    use_the_prefix
    enter_project
    pkg-config --cflags --libs ebbgrad | xargs cc main.c
    expect_training ./a.out
    readelf -d a.out | grep -F "[libebbgrad.so.$minor_version]"
}

each_soname_carries_the_minor_version() {
    local name
    for name in libebbgrad{,-lua,-mpi}.so; do
        readelf -d "$libraries/$name" | grep -F "soname: [$name.$minor_version]"
    done
}

it_links_the_static_library_too() {
    use_the_prefix
    enter_project
    pkg-config --static --cflags --libs ebbgrad | sed 's/-lebbgrad/-l:libebbgrad.a/' | xargs cc main.c
    LD_LIBRARY_PATH='' expect_training ./a.out
}

cmake_finds_it() {
    use_the_prefix
    enter_project
    code_blocks cmake <"$root/docs/install.md" >CMakeLists.txt
    cmake -G Ninja -B build && cmake --build build
    expect_training build/main
}

it_builds_as_a_subproject_with_openblas_alone() {
    enter_project
    code_blocks meson <"$root/docs/install.md" >meson.build
    mkdir subprojects
    ln -s "$root" subprojects/ebbgrad
    meson setup build --force-fallback-for ebbgrad -Dauto_features=disabled -Ddebug=false
    ninja -C build main
    expect_training build/main
    readelf -d build/subprojects/ebbgrad/libebbgrad.so | awk '/NEEDED.*(jansson|libz|jemalloc)/' | expect_nothing
}

the_tool_and_the_lua_module_run_from_the_prefix() {
    use_the_prefix
    "$prefix/bin/ebb" --version | grep '^ebb [0-9]'
    LUA_CPATH_5_4="$prefix/lib/lua/5.4/?.so" lua5.4 -e 'print(require("ebbgrad").ones({2, 3}):sum():item())' | grep -x 6.0
    pkg-config --cflags --libs ebbgrad-lua | xargs cc -o "$scratch/embedded" "$root/examples/embed_lua/main.c" -lm
    "$scratch/embedded" "$root/examples/embed_lua/model.lua"
}

# In a mount namespace with an empty /usr/local and its own linker cache, and with no variable to help.
the_manuals_commands_work_as_written() {
    enter_project
    ln -s "$build" build-release
    mkdir etc work
    code_blocks sh <"$root/docs/install.md" | sed -n '/^sudo meson install/,/^lua5.4/{s/^sudo //;p}' >commands
    unshare --map-root-user --mount env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin sh -ec '
        mount -t tmpfs none /usr/local
        mount -t tmpfs none /var/cache
        mount -t overlay none -o lowerdir=/etc,upperdir=etc,workdir=work /etc
        . ./commands
        ./a.out
        ebb --version' >output
    grep '^step 200  loss 0\.0' output
    grep -x '6.0' output
}

each_header_compiles_alone_as_c_and_as_cxx() {
    local header flags=(-Wall -Wextra -Werror -fsyntax-only -I"$prefix/include")
    for header in "$prefix"/include/{,ebbgrad/}*.h; do
        [ -f "$header" ] || continue
        echo "#include <${header#"$prefix/include/"}>" | cc -x c -std=c11 -pedantic "${flags[@]}" -
        echo "#include <${header#"$prefix/include/"}>" | c++ -x c++ -std=c++11 "${flags[@]}" -
    done
}

the_list_macros_work_in_cxx() {
    use_the_prefix
    enter_project
    sed -i 's/^    int failed/    ebb_free(ebb_permute(ebb_stack(EBB_TENSORS(y, y), 0), EBB_INTEGERS(1, 0)));\n&/' main.c
    pkg-config --cflags --libs ebbgrad | xargs c++ -std=c++11 -Wall -Werror -x c++ main.c
    expect_training ./a.out
}

the_manuals_program_runs_on_two_ranks_and_the_core_has_no_mpi() {
    use_the_prefix
    enter_project
    code_blocks c <"$root/docs/distributed.md" >main.c
    pkg-config --cflags --libs ebbgrad-mpi | xargs cc -Wall -Werror main.c
    run_ranks 2 ./a.out
    "$prefix/bin/ebb" inspect run.safetensors | grep '^model.weight'
    readelf -d "$libraries"/libebbgrad.so "$prefix"/lib/lua/5.4/*.so | awk '/NEEDED.*mpi/' | expect_nothing
    diff <(grep -oP '^EBB_API .*\K\bebb_\w+(?=\()' "$prefix/include/ebbgrad_mpi.h") \
        <(nm -D --defined-only "$libraries/libebbgrad-mpi.so" | awk '$3 !~ /^_/ { print $3 }')
    LD_LIBRARY_PATH='' LUA_CPATH_5_4="$prefix/lib/lua/5.4/?.so" run_ranks 2 lua5.4 -e 'require("ebbgrad").distributed.join():leave()'
}

the_stripped_library_is_under_4_mb() {
    strip -o "$scratch/stripped" "$libraries/libebbgrad.so"
    [ "$(stat -c %s "$scratch/stripped")" -lt 4000000 ]
}

run_tests the_readme_program_builds_with_pkg_config it_links_the_static_library_too cmake_finds_it \
    it_builds_as_a_subproject_with_openblas_alone the_tool_and_the_lua_module_run_from_the_prefix \
    each_header_compiles_alone_as_c_and_as_cxx the_list_macros_work_in_cxx the_stripped_library_is_under_4_mb \
    the_manuals_commands_work_as_written each_soname_carries_the_minor_version the_manuals_program_runs_on_two_ranks_and_the_core_has_no_mpi
