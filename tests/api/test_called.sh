#!/usr/bin/env bash
# Each public C function is called by a test program.
# Arguments: the shared libraries, then --, then the test programs.
source "$(dirname "$0")/../project/tap.sh"
libraries=()
while [ "$1" != -- ]; do
    libraries+=("$1")
    shift
done
programs=("${@:2}")

# uncalled PROGRAM...: the functions that the libraries export and none of these programs imports.
uncalled() {
    nm -D --defined-only "${libraries[@]}" | awk '$2 == "T" && $3 !~ /^_/ { print $3 }' | sort -u >"$scratch/exported"
    nm -D --undefined-only "$@" | awk '{ print $2 }' | sort -u >"$scratch/imported"
    comm -23 "$scratch/exported" "$scratch/imported"
}

each_exported_function_is_called_by_a_test() {
    uncalled "${programs[@]}" | sed 's/$/ is called by no test program/' | expect_nothing
}

a_function_that_loses_its_test_is_found() {
    local program others=()
    for program in "${programs[@]}"; do
        [[ $program == *over-mpi ]] || others+=("$program")
    done
    uncalled "${others[@]}" | grep -x ebb_mpi_transport
}

run_tests each_exported_function_is_called_by_a_test a_function_that_loses_its_test_is_found
