#!/usr/bin/env bash
# The module in a stock interpreter, and the examples.
# Arguments: the source folder, the interpreter, its module, and any embedding example.
source "$(dirname "$0")/../../project/tap.sh"
root=$1 lua=$2 module=$3 embed=${4:-}

# A copy, far from any other library of ours.
cp "$module" "$scratch/"
export LUA_CPATH="$scratch/?.so"
unset LD_LIBRARY_PATH LUA_CPATH_5_4

the_module_is_self_contained_and_exports_only_its_own_functions() {
    "$lua" -e 'assert(require("ebbgrad").ones({2, 3}):sum():item() == 6)'
    readelf -d "$module" | awk '/NEEDED.*(jemalloc|ebbgrad|lua)/' | expect_nothing
    nm -D --defined-only "$module" | awk '$3 !~ /^(luaopen_ebbgrad|ebb_lua_|_)/' | expect_nothing
}

the_example_trains() {
    write_blank_data "$scratch"
    gzip "$scratch"/*-ubyte
    "$lua" "$root/examples/lua/fashion_mnist.lua" "$scratch" 5 | grep -x 'test accuracy 100.0%'
}

an_application_runs_a_users_script() {
    "$embed" "$root/examples/embed_lua/model.lua" | grep -E '^(39[0-9]|400) of 400'
    echo 'return function(points) points:neg_() end' >"$scratch/meddle.lua"
    expect_failure 1 'read-only' "$embed" "$scratch/meddle.lua"
}

the_benchmarks_run() {
    "$lua" "$root/bench/loop.lua" 256 20
    "$lua" "$root/bench/steps.lua" tiny lean 1 1 0 0 | grep -E '^[0-9]+\s[0-9]+\s[0-9]+\s-?[0-9]'
}

the_manuals_code_runs() {
    code_blocks lua <"$root/docs/lua.md" >"$scratch/manual.lua"
    grep -q define_op "$scratch/manual.lua"
    "$lua" "$scratch/manual.lua"
    code_blocks lua <"$root/docs/files.md" | (cd "$scratch" && "$lua" -) | grep -xE '3(\.0)?'
}

run_tests the_module_is_self_contained_and_exports_only_its_own_functions the_example_trains \
    ${embed:+an_application_runs_a_users_script} the_benchmarks_run the_manuals_code_runs
