#!/usr/bin/env bash
# Arguments: the source folder, the C example of fine-tuning, and the Lua module if Lua can load it.
source "$(dirname "$0")/../project/tap.sh"
root=$1 example=$2 module=${3:-}
inputs=("$root/tests/stored/tiny-llama" "$root/tests/stored/tuning-1/data.jsonl")

the_c_example_learns_answers_and_resumes() {
    "$example" "${inputs[@]}" "$scratch/c" 'And then?' >"$scratch/first"
    grep -a '^step' "$scratch/first" | awk '{ sum[NR > 6] += (NR <= 3 || NR > 6) * $NF } END { exit !(NR == 9 && sum[1] < sum[0]) }'
    "$example" "${inputs[@]}" "$scratch/c" 'And then?' | cmp - <(tail -n +10 "$scratch/first")
    expect_failure 1 'nowhere: No such file' "$example" "${inputs[0]}" "$scratch/nowhere" "$scratch/d" 'Hi'
}

the_lua_example_does_the_same() {
    LUA_CPATH_5_4="$(dirname "$module")/?.so" lua5.4 "$root/examples/lua/finetune.lua" "${inputs[@]}" "$scratch/lua" 'Hi' |
        tr -d '\0' >"$scratch/printed"
    "$example" "${inputs[@]}" "$scratch/again" 'Hi' | cmp - "$scratch/printed"
    cmp "$scratch"/{lua,again}/adapter_model.safetensors
}

run_tests the_c_example_learns_answers_and_resumes ${module:+the_lua_example_does_the_same}
