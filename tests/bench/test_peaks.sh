#!/usr/bin/env bash
# The memory figures of docs/benchmarks.md, as upper bounds. Argument: the memory benchmark.
#
# Byte counts repeat exactly at a given thread count and CPU level, whatever cores the machine has.
# The first step makes the optimizer's state, and the second peaks as all later ones do.
source "$(dirname "$0")/../project/tap.sh"
bench=$1
export EBB_THREADS=2 EBB_CPU_LEVEL=avx2

# The lean mode's peak in bytes. A step may take 1% more. Lower a figure when its peak falls.
declare -A peaks=(
    [mlp]=27533328
    [cnn]=36215160
    [resnet]=110322272
    [gpt]=332099488
    [lora]=303405248
    [lstm]=106377040
    [pinn]=42079768
    [tiny]=1591852
)

# The KiB above the base in which a step runs under a budget.
declare -A rooms=(
    [resnet]=69939
    [gpt]=160256
    [lora]=128512
)

# field NAME: its value in the row of JSON on standard input.
field() {
    grep -oP "\"$1\": \K[^,}]+"
}

lean_row() {
    grep -F "\"workload\": \"$1\"" "$scratch/lean"
}

each_workload_peaks_within_its_bound() {
    local name peak
    diff <(field workload <"$scratch/lean" | tr -d '"' | sort) <(printf '%s\n' "${!peaks[@]}" | sort)
    for name in "${!peaks[@]}"; do
        peak=$(lean_row "$name" | field peak_bytes)
        ((peak * 100 <= peaks[$name] * 101)) || echo "$name peaks at $peak bytes, over 1% above ${peaks[$name]}"
    done | expect_nothing
}

each_budget_is_kept_with_the_same_loss() {
    local name room
    for name in "${!rooms[@]}"; do
        room=$((rooms[$name] * 1024))
        "$bench" --json --steps 2 --workload "$name" --budget $(($(lean_row "$name" | field base_bytes) + room)) |
            tee "$scratch/row"
        [ "$(field peak_bytes <"$scratch/row")" -le "$room" ]
        [ "$(field loss <"$scratch/row")" = "$(lean_row "$name" | field loss)" ]
    done
}

# The portable level runs anywhere, but would take minutes.
{ grep -qw avx2 /proc/cpuinfo && grep -qw fma /proc/cpuinfo; } || skip_all "the figures are for AVX2, which this CPU lacks"
"$bench" --json --steps 2 --mode lean >"$scratch/lean"
run_tests each_workload_peaks_within_its_bound each_budget_is_kept_with_the_same_loss
