-- `luarocks make` in this folder builds the Lua module with meson, for the Lua that LuaRocks serves.
rockspec_format = "3.0"
package = "ebbgrad"
version = "scm-1"
source = {url = "git+file://."}
description = {summary = "Trains neural networks on a CPU, in little memory"}
supported_platforms = {"linux"}
dependencies = {"lua >= 5.1, < 5.5"}

-- Every Lua shares one build folder, so the library is compiled once.
build = {
    type = "command",
    build_command = [[
        meson setup build-rock $(test ! -f build-rock/build.ninja || echo --reconfigure) \
            -Dlua_includes="$(LUA_INCDIR)" -Dtests=disabled -Dmpi=disabled \
            -Djansson=enabled -Dzlib=enabled &&
        ninja -C build-rock hosts/lua/ebbgrad.so]],
    install = {lib = {ebbgrad = "build-rock/hosts/lua/ebbgrad.so"}},
    copy_directories = {},
}
