# shellcheck shell=bash disable=SC2154 # root and the lists of packages are the sourcing script's
# The release's sdist and manylinux wheel, in build/dist, and the minimal root that the wheel is tested in.

# meson makes an sdist from a commit, so the files as they are now get one of their own in build/wheel/source.
snapshot_sources() {
    local source=$root/build/wheel/source
    rm -rf "$source"
    mkdir -p "$source"
    git -C "$root" ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --create --null --files-from - --ignore-failed-read | tar -C "$source" --extract
    git -C "$source" init --quiet
    git -C "$source" add .
    git -C "$source" -c user.name=dev -c user.email=dev@localhost commit --quiet --no-gpg-sign --no-verify -m Release
}

# The Python on the PATH builds both. The wheel comes from the sdist, which proves that whole.
build_wheel() {
    local work=$root/build/wheel dist=$root/build/dist
    local build=(python -m build --no-isolation --skip-dependency-check)
    quietly python -m pip install --requirement "$root/tools/wheel-requirements.txt"
    rm -rf "$work" "$dist"
    snapshot_sources
    echo "Building the sdist and the wheel in build/dist." >&2
    quietly "${build[@]}" --sdist --outdir "$dist" "$work/source"
    mkdir "$work/sdist"
    tar -C "$work/sdist" --extract --strip-components 1 --file "$dist"/*.tar.gz
    quietly "${build[@]}" --wheel --outdir "$work" --config-setting=build-dir="$work/sdist/build" \
        --config-setting=setup-args=-D{auto_features=enabled,static_openblas=true,werror=true} "$work/sdist"
    quietly python "$root/tools/repair_wheel.py" "$work"/*.whl "$dist"
}

# This system's release with Python and nothing else, as build/minimal-root.tar. The tests unpack it as
# the user, so it has no device files.
make_minimal_root() {
    local archive=$root/build/minimal-root.tar as_root=() folder release components=main status=0
    [ ! -f "$archive" ] || return 0
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    ! grep -q '^ID=ubuntu' /etc/os-release || components=main,universe
    echo "Making a minimal root with ${as_root[*]:+sudo }debootstrap." >&2
    folder=$(mktemp -d -p "$root/build")
    # debootstrap's mounts end with their namespace, even if it fails.
    quietly "${as_root[@]}" unshare --mount debootstrap --variant=minbase --components="$components" \
        --include=python3-venv "$release" "$folder" &&
        "${as_root[@]}" tar -C "$folder" --create --exclude './dev/*' --exclude '*.deb' . >"$archive.part" &&
        mv "$archive.part" "$archive" || status=$?
    "${as_root[@]}" rm -rf --one-file-system "$folder"
    return "$status"
}
