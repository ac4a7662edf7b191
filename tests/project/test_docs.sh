#!/usr/bin/env bash
# Compiles and runs the whole programs in the manual.
# Arguments: the source folder, the shared library, and then the compiler with its flags.
source "$(dirname "$0")/tap.sh"
root=$1 library_folder=$(dirname "$(realpath "$2")")
compiler=("${@:3}")

# run_program PAGE: the C code on that page.
run_program() {
    code_blocks c <"$root/$1" >"$scratch/main.c"
    "${compiler[@]}" -std=c11 -Wall -Werror "$scratch/main.c" -I"$root/include" -L"$library_folder" \
        -lebbgrad -Wl,-rpath,"$library_folder" -o "$scratch/main"
    "$scratch/main"
}

the_readme_program_trains() {
    run_program README.md | tee "$scratch/losses"
    awk 'NR == 1 { first = $NF } END { exit !(NR > 2 && $NF > 0 && $NF < first / 10) }' "$scratch/losses"
}

the_custom_op_has_the_gradient_that_its_page_shows() {
    run_program docs/custom-ops.md | tee "$scratch/gradient"
    grep -F 'tensor([2., 4., 6.]' "$scratch/gradient"
}

run_tests the_readme_program_trains the_custom_op_has_the_gradient_that_its_page_shows
