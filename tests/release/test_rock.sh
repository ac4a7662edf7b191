#!/usr/bin/env bash
# `luarocks make` into a new tree, for each Lua. Argument: the source folder.
source "$(dirname "$0")/../project/tap.sh"
root=$1
unset LD_LIBRARY_PATH LUA_CPATH LUA_CPATH_5_4 # they lead to the build folder

# install_rock INTERPRETER [OPTIONS]: installs, and leaves the source folder with the tree in use.
install_rock() {
    local luarocks=(luarocks --tree "$scratch/$1" "${@:2}")
    (cd "$root" && "${luarocks[@]}" make "${variables[@]}")
    eval "$("${luarocks[@]}" path)"
    cd "$scratch" || return
    "$1" -e 'require "ebbgrad"; print(io.open("/proc/self/maps"):read("*a"))' | grep -F "$scratch/$1/lib/lua/"
}

the_example_trains_under_luajit() {
    local variables=(LUA_INCDIR="$(pkg-config --variable includedir luajit)")
    install_rock luajit --lua-version 5.1
    luajit "$root/examples/lua/fashion_mnist.lua" /usr/share/datasets/fashion-mnist 1 | tee log
    grep -E '^test accuracy (8[5-9]|9[0-9])\.' log
}

the_manuals_code_runs_in_each_lua() {
    local version variables=()
    code_blocks lua <"$root/docs/lua.md" >"$scratch/manual.lua"
    for version in 5.1 5.2 5.3 5.4; do
        (
            install_rock "lua$version" --lua-version "$version"
            "lua$version" manual.lua
        )
    done
}

luajit_loads_the_rock_of_lua_5_1() {
    LUA_CPATH="$scratch/lua5.1/lib/lua/5.1/?.so" luajit "$scratch/manual.lua"
}

run_tests the_example_trains_under_luajit the_manuals_code_runs_in_each_lua luajit_loads_the_rock_of_lua_5_1
