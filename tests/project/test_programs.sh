#!/usr/bin/env bash
# The command lines and output of the example and the benchmark. No figure is judged here.
# Arguments: the example, the memory benchmark, the speed benchmark's worker.
source "$(dirname "$0")/tap.sh"
demo=$1 bench=$2 worker=$3

the_demo_trains_on_another_copy_of_the_data() {
    write_blank_data "$scratch"
    mv "$scratch"/train-labels{-,.}idx1-ubyte # as some copies spell it
    "$demo" --data "$scratch" --epochs 5 | tee "$scratch/report"
    grep -E '^epoch 5/5 \[#+\] 100%' "$scratch/report"
    grep -x 'test accuracy 100.0%' "$scratch/report"
    grep -E '[0-9.]+ MiB with early release, [0-9.]+ MiB without' "$scratch/report"
}

the_demo_names_what_is_wrong() {
    expect_failure 1 'nowhere/train-images-idx3-ubyte.gz: No such file' "$demo" --data "$scratch/nowhere"
    expect_failure 2 'not 1x' "$demo" --epochs 1x
    write_blank_data "$scratch"
    cp "$scratch/train-labels-idx1-ubyte" "$scratch/t10k-images-idx3-ubyte"
    expect_failure 1 'holds uint8 [5], and not uint8 images' "$demo" --data "$scratch"
}

the_benchmark_prints_one_object_with_one_loss_in_every_mode() {
    local number='[0-9][0-9.e+-]*' row
    row="\{\"workload\": \"tiny\", \"mode\": \"lean\", \"host\": \"c\", \"budget_bytes\": null"
    for field in base_bytes held_bytes peak_bytes rss_peak_bytes step_seconds loss; do
        row+=", \"$field\": -?$number"
    done
    "$bench" --workload tiny --json | tee "$scratch/flags"
    [ "$(wc -l <"$scratch/flags")" -eq 1 ]
    grep -xE "$row\}" "$scratch/flags"
    "$bench" --workload tiny --mode keep --json | grep -F "$(grep -o '"loss.*' "$scratch/flags")"
    [ "$("$bench" --workload tiny --host c --scale 2 | grep -cE '^tiny +(keep|flags|lean) ')" -eq 3 ]
    "$bench" --workload pinn --steps 2 --json | grep -o '"loss.*' >"$scratch/loss"
    "$bench" --workload pinn --steps 2 --json --budget 32M | grep '"budget_bytes": 33554432,' | grep -Ff "$scratch/loss"
}

the_benchmark_refuses_what_it_lacks() {
    expect_failure 2 'no workload nothing' "$bench" --workload nothing
    expect_failure 2 'no mode nothing' "$bench" --mode nothing
    expect_failure 2 'not 1X' "$bench" --budget 1X
    expect_failure 1 "of the budget's 1024 are taken" "$bench" --workload tiny --budget 1K
    expect_failure 2 'not 0' "$bench" --scale 0
    expect_failure 1 'out of memory' "$bench" --workload mlp --host c --scale 1000000
}

the_speed_worker_answers_each_line() {
    printf '%s 0\n' machine tiny pinn | "$worker" | tee "$scratch/answers"
    grep -E 'kernels [a-z0-9]+, [0-9]+ threads; OpenBLAS .*, threading [a-z]+, core ' "$scratch/answers"
    [ "$(grep -cE '^[0-9.e-]+$' "$scratch/answers")" -eq 2 ]
    expect_failure 1 'no such workload' "$worker" <<<'nothing 0'
}

# Only a build for many x86 CPUs can be told to fall back, and only a CPU with AVX2 loses by it.
both_warn_when_openblas_falls_back() {
    export OPENBLAS_CORETYPE=Prescott
    write_blank_data "$scratch"
    "$worker" <<<'machine 0' >"$scratch/machine" 2>"$scratch/warnings"
    "$demo" --data "$scratch" --epochs 1 2>>"$scratch/warnings"
    local expected=0
    ! grep -E 'kernels avx.*core Prescott' "$scratch/machine" || expected=2
    [ "$(grep -c '^warning: OpenBLAS has fallen back' "$scratch/warnings")" -eq "$expected" ]
}

run_tests the_speed_worker_answers_each_line both_warn_when_openblas_falls_back \
    the_demo_trains_on_another_copy_of_the_data the_demo_names_what_is_wrong \
    the_benchmark_prints_one_object_with_one_loss_in_every_mode the_benchmark_refuses_what_it_lacks
