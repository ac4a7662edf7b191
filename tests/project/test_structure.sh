#!/usr/bin/env bash
# What the libraries export and import, and that each test is run. test_layers.py has the layers.
# Arguments: the source folder, the shared library, the static library.
source "$(dirname "$0")/tap.sh"
shared=$(realpath "$2") static=$(realpath "$3")
cd "$1" || exit

the_engine_names_no_op() {
    local ops
    ops=$(grep -ohP '^EBB_API ebb_tensor \Kebb_\w+\(' include/ebbgrad/{activation,creation,elementwise,image,index,logic,loss,network,recurrent,reduction,shape}.h)
    { grep -rnF "$ops"$'\nebbi_op_\nebb_find_op(' runtime autograd || true; } | expect_nothing
}

the_shared_library_exports_exactly_the_headers() {
    diff <(cat include/ebbgrad/*.h | grep -oP '^EBB_API [^(]*\bebb_\w+(?=\()' | grep -oP 'ebb_\w+$' | sort) \
        <(nm -D --defined-only "$shared" | awk '$3 !~ /^_/ { print $3 }' | sort)
}

the_static_library_defines_only_prefixed_names() {
    nm -g --defined-only "$static" | awk 'NF == 3 && $3 !~ /^(ebbi?_|_)/' | expect_nothing
}

the_library_cannot_exit_or_print_and_needs_no_jemalloc() {
    nm -D --undefined-only "$shared" |
        awk '$2 ~ /^(abort|_?exit|__assert_fail|(__)?v?printf(_chk)?|puts|perror|stdout|stderr)(@|$)/' |
        expect_nothing
    readelf -d "$shared" | awk '/NEEDED.*jemalloc/' | expect_nothing
}

# tests/release/ is run by ./dev release.
each_test_is_listed_in_a_meson_build() {
    local file folder
    find tests -path tests/release -prune -o -name 'test_*' ! -name '*.py*' -print | while read -r file; do
        folder=${file%/*}
        until [ -f "$folder/meson.build" ]; do folder=${folder%/*}; done
        file=${file#"$folder/"}
        grep -qF "'${file%.*}'" "$folder/meson.build" || grep -qF "'$file'" "$folder/meson.build" ||
            echo "$folder/meson.build lacks $file"
    done | expect_nothing
}

run_tests each_test_is_listed_in_a_meson_build the_engine_names_no_op \
    the_shared_library_exports_exactly_the_headers the_static_library_defines_only_prefixed_names \
    the_library_cannot_exit_or_print_and_needs_no_jemalloc
