# shellcheck shell=bash disable=SC2154 # root and launcher are the sourcing script's
# libFuzzer, under AddressSanitizer and UBSan. What it finds goes to build-asan/found/.

fuzz_targets=(safetensors index gguf npy npz idx pytorch pickle checkpoint program calls tokenizer template config gguf_model data)

build_fuzzer() {
    configure_asan
    compile build-asan tests/fuzz/fuzz
}

# fuzz TARGET CORPUS [LIBFUZZER'S OPTIONS]. It prints how many inputs it ran.
fuzz() {
    local log=$root/build-asan/$1.log scratch=${TMPDIR:-/tmp}
    [ ! -w /dev/shm ] || scratch=/dev/shm # each save waits for the disk
    mkdir -p "$2" "$root/build-asan/found"
    TMPDIR=$scratch FUZZ_TARGET=$1 FUZZ_SEEDS=$2 OPENBLAS_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1 \
        "${launcher[@]}" "$root/build-asan/tests/fuzz/fuzz" "$2" -entropic=0 -timeout=20 -malloc_limit_mb=64 -print_final_stats=1 \
        -artifact_prefix="$root/build-asan/found/$1-" "${@:3}" 2>"$log" || { tail -n 60 "$log" >&2; return 1; }
    echo "$1: $(awk '/number_of_executed_units/ { print $2 }' "$log") inputs, and no fault"
}

# fuzz_briefly: from the seeds alone, with a fixed random seed.
fuzz_briefly() {
    local target runs
    rm -rf "$root/build-asan/brief"
    for target in "${fuzz_targets[@]}"; do
        runs=5000
        [ "$target" != gguf_model ] || runs=500 # each waits for the kernel to stop watching its file
        fuzz "$target" "$root/build-asan/brief/$target" -seed=1 -runs="$runs" -reload=0
    done
}
