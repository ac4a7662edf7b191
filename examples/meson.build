fashion_mnist = executable(
  'fashion-mnist',
  'fashion_mnist/main.c',
  'fashion_mnist/support.c',
  dependencies: [ebbgrad_dep, program_allocator],
)

if lua.found()
  embed_lua = executable(
    'embed-lua',
    'embed_lua/main.c',
    dependencies: [ebbgrad_lua_dep, program_allocator, math],
  )
endif
