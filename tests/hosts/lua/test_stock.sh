#!/usr/bin/env bash
# The module in a stock interpreter, and the examples.
# Arguments: the source folder, the module, the embedding example.
source "$(dirname "$0")/../../project/tap.sh"
root=$1 module=$2 embed=$3

# A copy, far from any other library of ours.
cp "$module" "$scratch/"
export LUA_CPATH_5_4="$scratch/?.so"
unset LD_LIBRARY_PATH

the_module_is_self_contained_and_exports_only_its_own_functions() {
    lua5.4 -e 'assert(require("ebbgrad").ones({2, 3}):sum():item() == 6)'
    readelf -d "$module" | awk '/NEEDED.*(jemalloc|ebbgrad|lua)/' | expect_nothing
    nm -D --defined-only "$module" | awk '$3 !~ /^(luaopen_ebbgrad|ebb_lua_|_)/' | expect_nothing
}

the_example_trains() {
    write_blank_data "$scratch"
    gzip "$scratch"/*-ubyte
    lua5.4 "$root/examples/lua/fashion_mnist.lua" "$scratch" 5 | grep -x 'test accuracy 100.0%'
}

an_application_runs_a_users_script() {
    "$embed" "$root/examples/embed_lua/model.lua" | grep -E '^(39[0-9]|400) of 400'
    echo 'return function(points) points:neg_() end' >"$scratch/meddle.lua"
    expect_failure 1 'read-only' "$embed" "$scratch/meddle.lua"
}

the_manuals_code_runs() {
    code_blocks lua <"$root/docs/lua.md" >"$scratch/manual.lua"
    grep -q define_op "$scratch/manual.lua"
    lua5.4 "$scratch/manual.lua"
    code_blocks lua <"$root/docs/files.md" | (cd "$scratch" && lua5.4 -) | grep -x 3.0
}

run_tests the_module_is_self_contained_and_exports_only_its_own_functions the_example_trains \
    an_application_runs_a_users_script the_manuals_code_runs
