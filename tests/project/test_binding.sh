#!/usr/bin/env bash
# The Tcl binding of docs/binding.md. Arguments: the source folder, the binding.
source "$(dirname "$0")/tap.sh"
root=$1 binding=$(realpath "$2")

# Runs the script on standard input, with the binding loaded.
tcl() {
    { echo "load [lindex \$argv 0] Ebbtcl" && cat; } >"$scratch/script.tcl"
    tclsh "$scratch/script.tcl" "$binding"
}

the_example_fits_its_line() {
    tclsh "$root/examples/bind_tcl/fit.tcl" "$binding" | grep -x 'weight 3.000'
}

the_pages_script_prints_what_it_says() {
    code_blocks tcl <"$root/docs/binding.md" | tcl | grep -x '3.0 12.0'
}

ops_give_several_outputs_and_deleting_them_frees_all() {
    tcl <<'END' | paste -sd '|' | grep -x '3.0 2.0|3.0 2.0|2|8|0'
set x [ebb::cast [ebb::arange -start 0 -end 4] -dtype float64]
foreach part [ebb::topk $x -k 2] {puts [$part]}
puts [llength [ebb::chunk $x -chunks 2]]
puts [llength [[ebb::cat $x $x]]]
foreach tensor [info commands {::ebb::tensor[0-9]*}] {rename $tensor {}}
puts [ebb::live_bytes]
END
}

mistakes_are_errors_and_the_context_goes_on() {
    local x='[ebb::randn -shape {2 3}]'
    expect_failure 1 'matmul' tcl <<<"ebb::matmul $x $x"
    expect_failure 1 'puts is not a tensor' tcl <<<'ebb::relu puts'
    expect_failure 1 'shape must be given' tcl <<<'ebb::randn'
    expect_failure 1 'unknown' tcl <<<"ebb::relu $x -slope 2"
    expect_failure 1 'relu' tcl <<<'ebb::relu'
    expect_failure 1 'chunk' tcl <<<'ebb::chunk -chunks 2'
    tcl <<<"catch {ebb::matmul $x $x}; puts [llength [[ebb::relu $x]]]" | grep -x 6
}

run_tests the_example_fits_its_line the_pages_script_prints_what_it_says \
    ops_give_several_outputs_and_deleting_them_frees_all mistakes_are_errors_and_the_context_goes_on
