lua_runner = executable('lua-runner', 'runner.c', dependencies: ebbgrad_lua_dep)

lua_tests = ['test_autograd', 'test_engine', 'test_lifetime', 'test_modules', 'test_tensors']
foreach name : lua_tests + ['test_training'] + (has_files ? ['test_files', 'test_programs'] : [])
  test('hosts/lua/' + name, lua_runner, args: files('harness.lua', name + '.lua'), kwargs: settings)
endforeach

# With the allocator that a stock interpreter gets, in a sanitizer build too.
test(
  'hosts/lua/test_memory',
  lua_runner,
  args: files('harness.lua', 'test_memory.lua'),
  kwargs: settings + {'env': settings['env'] + {'EBB_ALLOCATOR': 'pages'}},
)

# A stock interpreter cannot load a sanitized module.
if not sanitized and zlib.found() and find_program('lua5.4', required: false).found()
  scripts += {'hosts/lua/test_stock': [root, lua_module, embed_lua]}
endif
