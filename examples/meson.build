fashion_mnist = executable(
  'fashion-mnist',
  'fashion_mnist/main.c',
  'fashion_mnist/support.c',
  dependencies: [ebbgrad_dep, program_allocator],
)
