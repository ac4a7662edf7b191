if not lua.found()
  subdir_done()
endif

lua_runner = executable('lua-runner', 'runner.c', dependencies: ebbgrad_lua_dep)
callers += lua_runner

# NAME.lua runs with these additions to its environment.
lua_tests = {
  'test_autograd': {},
  'test_collector': {},
  'test_benchmark': {},
  'test_engine': {},
  'test_lifetime': {},
  # The allocator that a stock interpreter gets, in a sanitizer build too.
  'test_memory': {'EBB_ALLOCATOR': 'pages'},
  'test_modules': {},
  'test_tensors': {},
  'test_training': {},
  'test_versions': {},
}
if has_files
  lua_tests += {
    'test_files': {},
    'test_programs': {},
    'test_weights': {},
  }
endif

if has_files and has_models
  lua_tests += {'test_models': {'STORED': root / 'tests/stored'}}
endif

# The LuaJIT runner has the module's objects in place of libebbgrad-lua.
lua_runners = {'': lua_runner}
if builds_for_luajit
  luajit_runner = executable(
    'luajit-runner',
    'runner.c',
    objects: luajit_module.extract_all_objects(recursive: false),
    include_directories: lua_host_includes,
    dependencies: [ebbgrad_dep, ebbgrad_models_dep, luajit, math, dynamic_loader],
  )
  lua_runners += {' luajit': luajit_runner}
endif

foreach suffix, runner : lua_runners
  foreach name, environment : lua_tests
    test(
      folder / name + suffix,
      runner,
      args: files('harness.lua', name + '.lua'),
      kwargs: settings + {'env': settings['env'] + environment},
    )
  endforeach
endforeach

# A stock interpreter cannot load a sanitized module.
if not sanitized and zlib.found() and lua_version == '5.4' and find_program('lua5.4', required: false).found()
  scripts += {'test_stock': [root, 'lua5.4', lua_module, embed_lua]}
endif
if builds_for_luajit and zlib.found() and find_program('luajit', required: false).found()
  test(folder / 'test_stock luajit', find_program('test_stock.sh'), args: [root, 'luajit', luajit_module], kwargs: settings)
endif
