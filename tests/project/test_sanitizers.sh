#!/usr/bin/env bash
# Proof that a sanitizer build can fail. Argument: the program made from misbehave.c.
source "$(dirname "$0")/tap.sh"
misbehave=$1

good_behaviour_passes() {
    "$misbehave"
}

writing_one_element_past_a_tensor_is_caught() {
    expect_failure 1 heap-buffer-overflow "$misbehave" overrun
}

writing_to_a_freed_tensor_is_caught() {
    expect_failure 1 heap-use-after-free "$misbehave" use-after-free
}

undefined_behaviour_is_caught() {
    expect_failure 1 'signed integer overflow' "$misbehave" overflow
}

run_tests good_behaviour_passes writing_one_element_past_a_tensor_is_caught \
    writing_to_a_freed_tensor_is_caught undefined_behaviour_is_caught
