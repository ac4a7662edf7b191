#!/usr/bin/env bash
# Arguments: the GPT example, the oscillator, the autoencoder, the classifier, the policy.
source "$(dirname "$0")/tap.sh"
gpt=$1 oscillator=$2 autoencoder=$3 classifier=$4 policy=$5

a_killed_gpt_resumes_to_the_bits_of_an_unbroken_run() {
    local options=("$scratch/text" --steps 12 --save-every 1 --sample 20) process
    seq 300 >"$scratch/text" # two batches to an epoch
    "$gpt" "${options[@]}" --checkpoint "$scratch/unbroken" >"$scratch/expected" 2>"$scratch/losses"
    awk 'NR == 1 { first = $4 } END { exit !($4 < 0.9 * first) }' "$scratch/losses"

    mkfifo "$scratch/progress"
    "$gpt" "${options[@]}" --checkpoint "$scratch/broken" 2>"$scratch/progress" &
    process=$!
    { read -r; read -r; read -r; kill -KILL "$process"; } <"$scratch/progress"
    wait "$process" || true
    "$gpt" "${options[@]}" --checkpoint "$scratch/broken" 2>"$scratch/resumed" | cmp - "$scratch/expected"
    cmp "$scratch/broken" "$scratch/unbroken"
    [ "$(wc -l <"$scratch/resumed")" -le 9 ]
}

the_gpt_reads_utf_8_as_people_save_it_and_nothing_else() {
    local options=("$scratch/text" --steps 0 --sample 30 --checkpoint "$scratch/none")
    printf 'é€\n' >"$scratch/text"
    "$gpt" "${options[@]}" >"$scratch/clean"
    grep '€' "$scratch/clean"
    printf '\xef\xbb\xbfé€\r\n' >"$scratch/text"
    "$gpt" "${options[@]}" | cmp - "$scratch/clean"
    printf 'abé\xe2\x82' >"$scratch/text"
    expect_failure 1 'not UTF-8 text, from byte 4 on' "$gpt" "${options[@]}"
    echo text | gzip >"$scratch/text"
    expect_failure 1 'not UTF-8 text, from byte 1 on' "$gpt" "${options[@]}"
}

the_gpt_names_what_is_wrong() {
    expect_failure 1 'nowhere: No such file' "$gpt" "$scratch/nowhere"
    expect_failure 2 'out of range: -1' "$gpt" text --steps -1
    echo >"$scratch/text"
    expect_failure 1 'fewer than two characters' "$gpt" "$scratch/text"
    echo 'some more text' >"$scratch/text"
    expect_failure 1 'not a safetensors file' "$gpt" "$scratch/text" --checkpoint "$scratch/text"
}

the_gpt_does_not_resume_with_another_alphabet() {
    local options=("$scratch/text" --steps 1 --sample 0 --checkpoint "$scratch/letters") text
    echo abc >"$scratch/text"
    "$gpt" "${options[@]}"
    for text in abd cba abcd; do
        echo "$text" >"$scratch/text"
        expect_failure 1 'another alphabet' "$gpt" "${options[@]}"
    done
}

the_oscillator_finds_the_exact_solution() {
    "$oscillator" | tee "$scratch/report"
    awk 'END { exit !(/^largest distance/ && $NF < 0.01) }' "$scratch/report"
}

the_autoencoder_removes_noise() {
    "$autoencoder" | tee "$scratch/report"
    awk 'END { exit !(/^held-out squared error/ && $4 < 0.04) }' "$scratch/report"
}

the_classifier_learns_and_ignores_padding() {
    "$classifier" | tee "$scratch/report"
    awk 'END { exit !(/^held-out accuracy/ && $3 + 0 > 0.9) }' "$scratch/report"
}

the_policy_keeps_the_pole_up_for_longer() {
    "$policy" | tee "$scratch/report"
    awk 'END { exit !(/^the pole stays up/ && $6 > 2 * $11) }' "$scratch/report"
}

run_tests a_killed_gpt_resumes_to_the_bits_of_an_unbroken_run the_gpt_reads_utf_8_as_people_save_it_and_nothing_else \
    the_gpt_names_what_is_wrong the_gpt_does_not_resume_with_another_alphabet \
    the_oscillator_finds_the_exact_solution the_autoencoder_removes_noise \
    the_classifier_learns_and_ignores_padding the_policy_keeps_the_pole_up_for_longer
