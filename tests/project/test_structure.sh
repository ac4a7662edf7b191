#!/usr/bin/env bash
# The layers, and what the libraries export and import.
# Arguments: the source folder, the shared library, the static library.
source "$(dirname "$0")/tap.sh"
shared=$(realpath "$2") static=$(realpath "$3")
cd "$1" || exit

# includes_beyond FOLDER ALLOWED: the includes of our own headers that the pattern does not allow.
includes_beyond() {
    grep -rhoE '^#include ["<].*(runtime|autograd|ops|train|program|examples|bench|tests|\.\.)/.*' "$1" |
        grep -vE "^#include \"($2)" || true
}

a_folder_includes_only_what_stands_above_it() {
    {
        includes_beyond include 'ebbgrad/'
        includes_beyond runtime 'runtime/'
        includes_beyond autograd 'runtime/|autograd/'
        includes_beyond ops 'runtime/|autograd/|ops/'
        includes_beyond ops/kernels 'ops/kernels/|runtime/(layout|dtype|half|random|thread_pool)\.h'
        includes_beyond train 'train/'
        includes_beyond program 'runtime/|autograd/|program/'
        includes_beyond cli 'ebbgrad/'
        includes_beyond hosts 'ebbgrad/'
        includes_beyond examples 'ebbgrad/'
        includes_beyond bench 'ebbgrad/'
    } | expect_nothing
    [ -n "$(includes_beyond ops 'runtime/')" ] # the search does find a breach
}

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

run_tests a_folder_includes_only_what_stands_above_it the_engine_names_no_op \
    the_shared_library_exports_exactly_the_headers the_static_library_defines_only_prefixed_names \
    the_library_cannot_exit_or_print_and_needs_no_jemalloc
