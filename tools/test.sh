# shellcheck shell=bash disable=SC2154 # root, launcher and the lists of packages are the sourcing script's
# Running the suites, and counting their results.

passed=0 failed=0 skipped=0

# tally STATUS LOG PASS_PATTERN FAIL_PATTERN SKIP_PATTERN. A run that died before it could report counts
# as failed.
tally() {
    local failures
    failures=$(grep -cE "$4" "$2" || true)
    [ "$1" -eq 0 ] || [ "$failures" -gt 0 ] || failures=1
    passed=$((passed + $(grep -vE "$5" "$2" | grep -cE "$3" || true)))
    failed=$((failed + failures))
    skipped=$((skipped + $(grep -cE "$5" "$2" || true)))
}

tally_tap() {
    tally "$1" "$2" '^ok [0-9]+' '^not ok [0-9]+' '^ok [0-9]+.* # SKIP'
}

report_tally() {
    local skips=''
    [ "$skipped" -eq 0 ] || skips=", $skipped skipped"
    echo "$passed passed, $failed failed$skips"
    [ "$failed" -eq 0 ] && [ "$passed" -gt 0 ]
}

# run_meson_tests FOLDER [OPTIONS]
run_meson_tests() {
    local status=0
    "${launcher[@]}" meson test -C "$root/$1" --no-rebuild --print-errorlogs "${@:2}" || status=$?
    tally_tap "$status" "$root/$1/meson-logs/testlog.txt"
}

# run_python_tests [FOLDERS]. A workload takes up to 1 GB, which is why the processes are few.
run_python_tests() {
    local status=0 log=$root/build/pytest.log
    (cd "$root" && pytest -q -rpfEs --tb=short -n auto --maxprocesses 4 --dist worksteal "$@") >"$log" || status=$?
    grep -v '^PASSED ' "$log"
    tally "$status" "$log" '^PASSED ' '^(FAILED|ERROR) ' '^SKIPPED '
}

# build_for_tests [MORE PACKAGES]
build_for_tests() {
    require "${build_packages[@]}" "${mpi_packages[@]}" "${python_packages[@]}" "${luajit_packages[@]}" lua5.4 tcl-dev graphviz "$@"
    configure build
    compile build
}

test_all() {
    build_for_tests
    run_meson_tests build
    install_python_package
    run_python_tests
}

test_clang() {
    require "${build_packages[@]}" lua5.4 clang
    CC=clang configure build-clang
    compile build-clang
    run_meson_tests build-clang
}

test_sanitize() {
    configure_asan
    compile build-asan
    fix_addresses
    run_meson_tests build-asan
}

test_threads() {
    require "${build_packages[@]}"
    CC=gcc configure build-threads "${sanitizer_options[@]}" -Db_sanitize=thread -Dmpi=disabled -Dlua=disabled
    compile build-threads threads-suite
    fix_addresses
    run_meson_tests build-threads --suite threads
}

test_aarch64() {
    require "${build_packages[@]}" gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    prepare_aarch64 "$root/build-aarch64"
    configure build-aarch64 --cross-file "$root/build-aarch64/cross.ini" -Dauto_features=disabled -Dmpi=disabled \
        -Dextension=false -Dtests=enabled
    compile build-aarch64
    run_meson_tests build-aarch64 --suite kernels
}

# Each way of installing, and the Python tests on the wheel. The subproject, the wheel and pip's
# build from git each compile the library again.
test_packaging() {
    local status=0 log=$root/build/install.log
    build_for_tests g++ cmake git debootstrap
    "$root/tests/release/test_install.sh" "$root" "$root/build" | tee "$log" || status=$?
    tally_tap "$status" "$log"
    make_minimal_root
    enter_python_environment
    build_wheel
    clear_site_packages >/dev/null
    quietly pip install --no-index "$root"/build/dist/*.whl
    run_python_tests tests
}

test_rock() {
    local status=0 log=$root/build/rock.log
    build_for_tests luarocks dataset-fashion-mnist lua5.{1,2,3} liblua5.{1-0,2,3}-dev
    "$root/tests/release/test_rock.sh" "$root" | tee "$log" || status=$?
    tally_tap "$status" "$log"
}
