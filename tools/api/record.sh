# shellcheck shell=bash
# The record of the API in tests/api/, and what counts as breaking it.

api_tools=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

# gather_headers ROOT FOLDER: all installed headers, as they are installed.
gather_headers() {
    mkdir -p "$2"
    cp -r "$1/include/ebbgrad" "$1/train/mpi/ebbgrad_mpi.h" "$1/hosts/lua/ebbgrad_lua.h" "$2"
}

# describe_c HEADERS OUTPUT: writes OUTPUT/c.abi and OUTPUT/c.txt.
#
# libabigail reads a library that is made of the headers alone, with an empty body for each function.
# So the record has exactly the public types, whichever compiler or features a build has. Other tests
# show that the real libraries export the same functions.
describe_c() (
    mkdir -p "$2/stub"
    cp -r "$1"/* "$2/stub"
    cd "$2/stub" || exit
    perl -0pi -e 's/^(EBB_API [^;]*?)(?:\s*EBB_PRINTF\(.*?\))?;/$1 {}/gms' ./*.h ebbgrad/*.h
    {
        printf '#include <%s>\n' ebbgrad/ebbgrad.h ebbgrad_lua.h ebbgrad_mpi.h
        echo 'void reached_by_no_function(ebb_plugin_entry *a, enum ebb_slot_flag b, enum ebb_op_flag c) {}'
    } >api.c
    gcc -std=c11 -w -g -fdebug-prefix-map="$PWD"=. -shared -fPIC -nostdlib -I. api.c -o libebbgrad.so
    abidw --no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
        --type-id-style hash libebbgrad.so >../c.abi
    {
        python3 "$api_tools/c_names.py" ../c.abi
        gcc -std=c11 -dM -E -I. api.c | awk '$2 ~ /^EBB_/ { sub(/\(.*/, "", $2); print "macro", $2, ($3 ~ /^[0-9"]/ && NF == 3 ? $3 : "") }'
        grep -rhoP '^static inline .*\K\bebb_\w+(?=\()' . | sed 's/^/inline /'
    } | sed 's/ $//' | LC_ALL=C sort -u >../c.txt
)

# expect_kept RECORD NOW: each line of the record is still there.
expect_kept() {
    ! grep -vxFf "$2" "$1" | sed 's/^/broken: /' | grep . >&2
}

# expect_same_abi RECORD_FOLDER NOW_FOLDER
expect_same_abi() {
    expect_kept "$1/c.txt" "$2/c.txt" &&
        abidiff --no-added-syms --no-default-suppression --suppressions "$api_tools/growth.abignore" "$1/c.abi" "$2/c.abi" >&2
}

# expect_current FILE NOW
expect_current() {
    diff "$1" "$2" >&2 || { echo "$1 is out of date: run ./dev record" >&2; return 1; }
}

# write_op_page PAGE LIST_OPS: that page's introduction, and then the tables as they are now.
write_op_page() {
    sed '/^<!-- generated/q' "$1"
    "$2"
}
