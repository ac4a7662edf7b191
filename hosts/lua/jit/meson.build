# The same module for LuaJIT, uninstalled, for the tests and the benchmarks.
# meson remembers a missing header for good, so it looks for none while the feature is disabled.
luajit_tests = get_option('luajit_tests')
luajit = dependency('luajit', required: luajit_tests, include_type: 'system')
has_luajit = luajit.found() and compiler.has_header('lua5.1/compat-5.3.h', required: luajit_tests)
builds_for_luajit = has_luajit and not sanitized and not meson.is_subproject()
if builds_for_luajit
  luajit_module = shared_module(
    'ebbgrad',
    lua_sources,
    name_prefix: '',
    c_args: mpi_library_flag,
    build_rpath: '$ORIGIN/../../../train/distributed/mpi',
    dependencies: [host_dep, luajit.partial_dependency(compile_args: true, includes: true)],
    gnu_symbol_visibility: 'hidden',
  )
endif
