fashion_mnist_sources = ['fashion_mnist/model.c', 'fashion_mnist/support.c']
fashion_mnist = executable(
  'fashion-mnist',
  'fashion_mnist/main.c',
  fashion_mnist_sources,
  dependencies: [ebbgrad_dep, program_allocator],
)
if mpi.found()
  fashion_mnist_mpi = executable(
    'fashion-mnist-mpi',
    'fashion_mnist/parallel.c',
    fashion_mnist_sources,
    dependencies: [ebbgrad_mpi_dep, program_allocator],
  )
endif

gpt = executable(
  'char-gpt',
  'gpt/main.c',
  'gpt/support.c',
  dependencies: [ebbgrad_dep, program_allocator],
)
oscillator = executable(
  'solve-oscillator',
  'oscillator/main.c',
  dependencies: [ebbgrad_dep, program_allocator],
)

small_examples = []
foreach name : ['autoencoder', 'sequence-classifier', 'policy-gradient']
  small_examples += executable(
    name,
    name.underscorify() / 'main.c',
    dependencies: [ebbgrad_dep, program_allocator, math],
  )
endforeach

if has_models
  finetune_example = executable('finetune-lm', 'finetune/main.c', dependencies: [ebbgrad_models_dep, program_allocator])
endif

along_axis = shared_module(
  'along_axis',
  'plugin/along_axis.c',
  name_prefix: '',
  include_directories: public_includes,
)

if lua.found()
  embed_lua = executable(
    'embed-lua',
    'embed_lua/main.c',
    dependencies: [ebbgrad_lua_dep, program_allocator, math],
  )
endif
