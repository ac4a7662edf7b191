#!/usr/bin/env bash
# The API is as it was recorded, and the record has all of it. Python's part is in test_api.py.
# Arguments: the source folder, list_ops, and the Lua module if there is one.
source "$(dirname "$0")/../project/tap.sh"
source "$1/tools/api/record.sh"
root=$1 record=$1/tests/api list_ops=$2 lua_module=${3:-}

expect_recorded() {
    expect_kept "$record/$1" "$scratch/$1"
    expect_current "$record/$1" "$scratch/$1"
}

the_c_abi_is_unbroken() {
    gather_headers "$root" "$scratch/headers"
    describe_c "$scratch/headers" "$scratch"
    expect_same_abi "$record" "$scratch"
    expect_recorded c.txt
}

# is_allowed HEADER SED_SCRIPT
is_allowed() {
    local trial
    trial=$(mktemp -d -p "$scratch")
    gather_headers "$root" "$trial/headers"
    sed -i -z -E "$2" "$trial/headers/ebbgrad/$1"
    ! cmp -s "$trial/headers/ebbgrad/$1" "$root/include/ebbgrad/$1" || exit 1
    describe_c "$trial/headers" "$trial" || exit 1
    expect_same_abi "$record" "$trial"
}

is_refused() {
    ! is_allowed "$@"
}

growth_is_allowed() {
    is_allowed optimizer.h 's/uint64_t reserved\[8\];(\n\} ebb_adam)/bool amsgrad; uint64_t reserved[7];\1/'
    is_allowed error.h 's/\} ebb_status;/EBB_ERROR_NEW, &/; s/\} ebb_error;/int line; &/'
    is_allowed data.h 's/#endif/EBB_API int ebb_new(void);\n&/'
}

breaks_are_found() {
    is_refused optimizer.h 's/uint64_t reserved\[8\];(\n\} ebb_adam)/bool amsgrad; &/'
    is_refused optimizer.h 's/double dampening/float dampening/'
    is_refused optimizer.h 's/nesterov;/nesterov_momentum;/'
    is_refused optimizer.h 's/double max_norm/float max_norm/'
    is_refused optimizer.h 's/(ebb_step\(ebb_optimizer \*optimizer)/\1, int count/'
    is_refused optimizer.h 's/ebb_zero_grad/ebb_clear_grad/'
    is_refused error.h 's/EBB_ERROR_SHAPE,/EBB_ERROR_NEW, &/'
    is_refused op.h 's/EBB_VARIADIC = 1 << 9/EBB_VARIADIC = 1 << 19/'
    is_refused plugin.h 's/int \(\*rank\)/long (*rank)/'
    is_refused base.h 's/define EBB_SCALAR_SHAPE/define EBB_NO_SHAPE/'
}

the_ops_keep_their_names_and_arguments() {
    "$list_ops" record >"$scratch/ops.txt"
    expect_recorded ops.txt
}

the_manuals_op_table_is_the_registry() {
    write_op_page "$root/docs/ops.md" "$list_ops" >"$scratch/ops.md"
    expect_current "$root/docs/ops.md" "$scratch/ops.md"
}

lua_keeps_its_names() {
    LUA_CPATH_5_4="${lua_module%/*}/?.so" lua5.4 "$root/tools/api/lua_names.lua" >"$scratch/lua.txt"
    expect_recorded lua.txt
}

run_tests the_c_abi_is_unbroken growth_is_allowed breaks_are_found the_ops_keep_their_names_and_arguments \
    the_manuals_op_table_is_the_registry ${lua_module:+lua_keeps_its_names}
