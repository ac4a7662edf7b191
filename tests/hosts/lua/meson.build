if not lua.found()
  subdir_done()
endif

lua_runner = executable('lua-runner', 'runner.c', dependencies: ebbgrad_lua_dep)
callers += lua_runner

# NAME.lua runs with these additions to its environment.
lua_tests = {
  'test_autograd': {},
  'test_engine': {},
  'test_lifetime': {},
  # The allocator that a stock interpreter gets, in a sanitizer build too.
  'test_memory': {'EBB_ALLOCATOR': 'pages'},
  'test_modules': {},
  'test_tensors': {},
  'test_training': {},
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

foreach name, environment : lua_tests
  test(
    folder / name,
    lua_runner,
    args: files('harness.lua', name + '.lua'),
    kwargs: settings + {'env': settings['env'] + environment},
  )
endforeach

# A stock interpreter cannot load a sanitized module.
if not sanitized and zlib.found() and find_program('lua5.4', required: false).found()
  scripts = {'test_stock': [root, lua_module, embed_lua]}
endif
