# shellcheck shell=bash
# What the shell tests share: a scratch folder, and results in the Test Anything Protocol.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Runs each named function as a test. It passes if none of its commands fails.
run_tests() {
    local number=0 name status
    echo "1..$#"
    for name in "$@"; do
        number=$((number + 1))
        # Not in a condition, where the shell would ignore -e.
        (set -eo pipefail; "$name") >"$scratch/output" 2>&1
        status=$?
        [ "$status" -eq 0 ] || { printf 'not '; }
        echo "ok $number - $name"
        [ "$status" -eq 0 ] || sed 's/^/# /' "$scratch/output"
    done
}

# skip_all REASON: ends the script as one test that was skipped.
skip_all() {
    printf '1..1\nok 1 - %s # SKIP %s\n' "${0##*/}" "$1"
    exit 0
}

# Fails, showing its input, unless that is empty.
expect_nothing() {
    ! grep .
}

# expect_failure STATUS PHRASE COMMAND...: the command exits with that status and says the phrase.
expect_failure() {
    local expected=$1 phrase=$2 status=0
    shift 2
    "$@" >"$scratch/failure" 2>&1 || status=$?
    cat "$scratch/failure"
    [ "$status" -eq "$expected" ] && grep -qF -- "$phrase" "$scratch/failure"
}

# write_blank_data FOLDER: a data set like Fashion-MNIST, of five blank images with the label 0.
write_blank_data() {
    local part
    for part in train t10k; do
        { printf '\0\0\10\3\0\0\0\5\0\0\0\34\0\0\0\34'; head -c $((5 * 28 * 28)) /dev/zero; } \
            >"$1/$part-images-idx3-ubyte"
        printf '\0\0\10\1\0\0\0\5\0\0\0\0\0' >"$1/$part-labels-idx1-ubyte"
    done
}

# code_blocks LANGUAGE: the code in that language from the Markdown on standard input.
code_blocks() {
    awk -v fence='```'"$1" '$0 == "```" { inside = 0 } inside; $0 == fence { inside = 1 }'
}
