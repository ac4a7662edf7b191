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
