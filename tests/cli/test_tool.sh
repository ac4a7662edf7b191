#!/usr/bin/env bash
# Arguments: the ebb tool, the GPT example, the source folder.
source "$(dirname "$0")/../project/tap.sh"
ebb=$1 gpt=$2 root=$3

# write_ids FILE COUNT: an npy file of int64 zeros, [1, COUNT].
write_ids() {
    { printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '<i8', 'fortran_order': False, 'shape': (1, $2), }"
        head -c $((8 * $2)) /dev/zero; } >"$1"
}

it_says_what_it_is() {
    "$ebb" --help | grep -F 'ebb run PROGRAM'
    "$ebb" --version | grep -xE 'ebb [0-9.]+'
    "$ebb" info >"$scratch/info"
    grep -E '^CPU level +(portable|neon|avx2|avx512)$' "$scratch/info"
    grep -E '^BLAS +OpenBLAS [0-9]' "$scratch/info"
}

it_lists_each_kind_of_file() {
    "$ebb" inspect "$root/tests/stored/checkpoint-1-c.safetensors" >"$scratch/listing"
    grep -x 'a checkpoint' "$scratch/listing"
    grep -E '^model.0.weight +F32 \[3, 2\]$' "$scratch/listing"
    printf '\x50\0\0\0\0\0\0\0%-80s' '{"\u202e\u001bb":{"dtype":"I8","shape":[0],"data_offsets":[0,0]}}' >"$scratch/plain"
    "$ebb" inspect "$scratch/plain" >"$scratch/listing"
    grep -x 'a safetensors file' "$scratch/listing"
    grep -F '\u202e\x1bb' "$scratch/listing"
}

it_runs_an_exported_model() {
    echo abc >"$scratch/text"
    "$gpt" "$scratch/text" --steps 0 --sample 0 --checkpoint "$scratch/none" --export "$scratch/gpt"
    "$ebb" inspect "$scratch/gpt" >"$scratch/listing"
    grep -x 'a program' "$scratch/listing"
    grep -F 'float32 [?, ?, 4] = linear(' "$scratch/listing"
    write_ids "$scratch/ids.npy" 5
    "$ebb" run "$scratch/gpt" "$scratch/ids.npy" -o "$scratch/logits.npy"
    grep -aE "'shape': \(1, 5, 4,? ?\)" "$scratch/logits.npy"
    expect_failure 1 'replace the program' "$ebb" run "$scratch/gpt" "$scratch/ids.npy" -o "$scratch/./gpt"
    "$ebb" bench "$scratch/gpt" "$scratch/ids.npy" --steps 2 --threads 1 --as-is >"$scratch/table"
    grep -E '^lean( +[0-9.]+){6} +1.00 ' "$scratch/table"
    grep -xE 'The budget is [0-9]+K.' "$scratch/table"
    "$ebb" bench "$scratch/gpt" "$scratch/ids.npy" --steps 2 --as-is --budget 1K >"$scratch/table"
    grep -x 'budget  does not fit' "$scratch/table"
    grep -x 'The budget is 1K.' "$scratch/table"
    expect_failure 2 'needs 1 input files' "$ebb" bench "$scratch/gpt"
    write_ids "$scratch/ids.npy" 65
    expect_failure 1 'at most 64' "$ebb" bench "$scratch/gpt" "$scratch/ids.npy"
    expect_failure 1 'at most 64' "$ebb" run "$scratch/gpt" "$scratch/ids.npy" -o "$scratch/never"
    [ ! -e "$scratch/never" ]
    expect_failure 2 '1 of -o' "$ebb" run "$scratch/gpt" "$scratch/ids.npy"
}

it_names_what_is_wrong() {
    expect_failure 2 'name a command' "$ebb"
    expect_failure 2 'no command fly' "$ebb" fly
    expect_failure 2 'do not fit inspect' "$ebb" inspect
    expect_failure 2 'usage' "$ebb" info --fast
    expect_failure 1 'nowhere: No such file' "$ebb" inspect "$scratch/nowhere"
    expect_failure 1 'is no program' "$ebb" run "$root/tests/stored/checkpoint-1-c.safetensors"
    expect_failure 1 'nowhere.so' "$ebb" info --plugin nowhere.so
}

run_tests it_says_what_it_is it_lists_each_kind_of_file it_runs_an_exported_model it_names_what_is_wrong
