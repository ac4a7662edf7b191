# shellcheck shell=bash disable=SC2154 # root and python_packages are the sourcing script's
# The virtual environment in build/venv, for the Python host's tests, linters and benchmark.

require_python() {
    require "${python_packages[@]}"
    has_python || { echo "ebbgrad needs Python 3.11" >&2; return 1; }
}

# Makes it if need be, and puts it first on the PATH.
enter_python_environment() {
    local venv=$root/build/venv requirements=("$root"/tools/{,alias-}requirements.txt)
    require_python
    if ! cat "${requirements[@]}" | cmp -s - "$venv/requirements.txt"; then
        echo "Setting up Python's tools in build/venv." >&2
        quietly python3 -m venv "$venv"
        quietly "$venv/bin/pip" install --requirement "${requirements[0]}"
        quietly "$venv/bin/pip" install --no-deps --requirement "${requirements[1]}"
        cat "${requirements[@]}" >"$venv/requirements.txt"
    fi
    export PATH=$venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1
}

# Prints the folder of packages of the Python on the PATH, having removed ebbgrad from it.
clear_site_packages() {
    local site
    site=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
    rm -rf "$site"/ebbgrad{,.libs,-*.dist-info} "$site/_ebbgrad_tool.py" "$site/../../../bin/ebb"
    echo "$site"
}

# This comes before entering an environment, which may have a meson and a Python of its own.
build_extension() {
    require_python
    configure build
    compile build python-package
}

# Gives the Python on the PATH the package, with the extension from build/, since pip would compile the
# library again. The extension is on the stable ABI, so it suits any Python from 3.11 on.
copy_python_package() {
    local package
    package=$(clear_site_packages)/ebbgrad
    cp -r "$root/hosts/python/ebbgrad" "$package"
    cp "$root/build/hosts/python/_core.abi3.so" "$package"
    ! is_present libopenmpi-dev || cp "$root/build/train/distributed/mpi/libebbgrad-mpi.so" "$package"
    python -m compileall -q "$package"
}

install_python_package() {
    build_extension
    enter_python_environment
    copy_python_package
}

# Prints a Python that has PyTorch: $PYTORCH_PYTHON, or else that of conda-forge's CPU build, which
# it installs. PyPI's default build is for CUDA, and takes several GB.
find_pytorch() {
    local prefix=$root/build/pytorch conda
    if [ -z "${PYTORCH_PYTHON:-}" ] && [ ! -x "$prefix/bin/python" ]; then
        conda=$(command -v micromamba || command -v mamba || command -v conda) || {
            echo "Installing PyTorch needs micromamba, mamba or conda." >&2
            echo "Or set PYTORCH_PYTHON to a Python that has PyTorch and NumPy." >&2
            return 1
        }
        echo "Installing PyTorch in build/pytorch." >&2
        quietly "$conda" create -y -p "$prefix" -c conda-forge 'pytorch-cpu>=2.14' numpy safetensors ||
            return
    fi
    echo "${PYTORCH_PYTHON:-$prefix/bin/python}"
}

# Puts a Python with both PyTorch and ebbgrad first on the PATH. It sees PyTorch's own environment,
# and changes nothing in it.
enter_pytorch_environment() {
    local venv=$root/build/pytorch-venv python
    build_extension
    python=$(find_pytorch)
    if [ "$(cat "$venv/source" 2>/dev/null)" != "$python" ]; then
        quietly "$python" -m venv --clear "$venv"
        "$python" -c 'import site; print(*site.getsitepackages(), sep="\n")' \
            >"$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')/pytorch.pth"
        echo "$python" >"$venv/source"
    fi
    export PATH=$venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1
    copy_python_package
}

# For that Python: the peers of the language models. PyPI's llama.cpp is compiled for this CPU, as a fair
# timing needs.
install_model_peers() {
    ! python -c 'import gguf, peft, llama_cpp' 2>/dev/null || return 0
    require g++ cmake
    echo "Installing transformers, PEFT and llama.cpp, which takes some minutes to compile." >&2
    quietly python -m pip install transformers peft gguf llama-cpp-python
}

# For that Python: the libraries that run under the alias, and what PyTorch's own test databases import.
# torchvision stays out of the environment, where transformers would import it, and fail, beside a PyTorch
# that it was not built for.
install_alias_libraries() {
    local folder=$root/build/pytorch-venv/alias
    if [ ! -d "$folder" ]; then
        quietly python -m pip install 'transformers==5.27.*' expecttest hypothesis pillow psutil scipy
        quietly python -m pip install --no-deps --target "$folder" --requirement "$root/tools/alias-requirements.txt"
    fi
    export PYTHONPATH=$folder
}
