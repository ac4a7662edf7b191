# shellcheck shell=bash disable=SC2154 # root and python_packages are the sourcing script's
# The virtual environment in build/venv, for the Python host's tests, linters and benchmark.

# Makes it if need be, and puts it first on the PATH.
enter_python_environment() {
    local venv=$root/build/venv requirements=$root/tools/requirements.txt
    require "${python_packages[@]}"
    if ! cmp -s "$requirements" "$venv/requirements.txt"; then
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ebbgrad needs Python 3.11")'
        echo "Setting up Python's tools in build/venv." >&2
        quietly python3 -m venv "$venv"
        quietly "$venv/bin/pip" install --requirement "$requirements"
        cp "$requirements" "$venv/"
    fi
    export PATH=$venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1
}

# As a user would install it, but keeping the build folder, so that the next time is quick.
install_python_package() {
    enter_python_environment
    quietly pip install --no-build-isolation --config-settings=build-dir="$root/build/python" \
        --config-settings=setup-args=-Ddlpack=enabled ${CI:+--config-settings=setup-args=-Dwerror=true} "$root"
}
