lua_version = get_option('lua_version')
lua_includes = get_option('lua_includes')
if lua_includes != ''
  lua = declare_dependency(compile_args: ['-isystem', lua_includes])
elif lua_version == 'jit'
  lua = dependency('luajit', required: get_option('lua'), include_type: 'system')
else
  lua = dependency(
    'lua' + lua_version,
    'lua-' + lua_version,
    'lua' + lua_version.replace('.', ''),
    required: get_option('lua'),
    include_type: 'system',
  )
endif
if not lua.found()
  subdir_done()
endif

lua_sources = files(
  'autograd.c',
  'benchmark.c',
  'callbacks.c',
  'collector.c',
  'custom_ops.c',
  'distributed.c',
  'files.c',
  'forward.c',
  'gguf.c',
  'helpers.c',
  'layers.c',
  'memory.c',
  'models.c',
  'module.c',
  'modules.c',
  'ops.c',
  'options.c',
  'owner.c',
  'programs.c',
  'state.c',
  'strays.c',
  'tables.c',
  'tensor.c',
  'training.c',
)

# Lua itself comes from whoever loads or links these.
lua_headers = lua.partial_dependency(compile_args: true, includes: true)

# Lua's own search path has PREFIX/lib/lua/5.4, with no multiarch folder in it.
lua_folder = (get_option('libdir') == 'lib64' ? 'lib64' : 'lib') / 'lua' / (lua_version == 'jit' ? '5.1' : lua_version)

# For require "ebbgrad".
lua_module = shared_module(
  'ebbgrad',
  lua_sources,
  name_prefix: '',
  # It loads that library when a script asks for it, and looks where it is built and installed.
  c_args: mpi_library_flag,
  build_rpath: '$ORIGIN/../../train/distributed/mpi',
  install_rpath: '$ORIGIN/../../..' / get_option('libdir'),
  dependencies: [host_dep, lua_headers],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: lua_folder,
)

# LuaRocks has headers and no library, and wants the module alone.
if lua_includes != ''
  lua = dependency('', required: false)
  subdir_done()
endif
subdir('jit')

# For an application, which shares one copy of the runtime with its scripts.
lua_library = shared_library(
  'ebbgrad-lua',
  objects: lua_module.extract_all_objects(recursive: false),
  dependencies: [ebbgrad_dep, ebbgrad_models_dep],
  override_options: 'b_lundef=false',
  build_rpath: '$ORIGIN/../../train/distributed/mpi',
  install_rpath: '$ORIGIN',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
install_headers('ebbgrad_lua.h')
pkgconfig.generate(
  lua_library,
  description: 'Shares ebbgrad tensors with the scripts of a Lua state',
  requires: [library, lua],
)
lua_host_includes = include_directories('.')
ebbgrad_lua_dep = declare_dependency(
  include_directories: lua_host_includes,
  link_with: lua_library,
  dependencies: [ebbgrad_dep, lua],
)
meson.override_dependency('ebbgrad-lua', ebbgrad_lua_dep)
