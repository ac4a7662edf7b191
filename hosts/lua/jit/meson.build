# The same module for LuaJIT, uninstalled, for the tests and the benchmarks.
luajit = dependency('luajit', required: false, include_type: 'system')
has_compat = compiler.has_header('lua5.1/compat-5.3.h')
builds_for_luajit = luajit.found() and has_compat and not sanitized and not meson.is_subproject()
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
