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

tutorial = get_option('tutorial').require(jansson.found(), error_message: 'the tutorial saves safetensors')
libcsv = compiler.find_library('csv', has_headers: 'csv.h', required: tutorial)
composer = dependency('libutf8proc', required: tutorial, include_type: 'system')
stb = dependency('stb', required: tutorial, include_type: 'system')
libexif = dependency('libexif', required: tutorial, include_type: 'system')
tutorial_shared = static_library('tutorial', 'tutorial/classifier.c', 'tutorial/support.c', dependencies: ebbgrad_dep)
tutorial_programs = []
if libcsv.found() and composer.found()
  tutorial_programs += executable(
    'classify-table',
    ['tutorial/classify_table.c', 'tutorial/columns.c', 'tutorial/csv_file.c'],
    link_with: tutorial_shared,
    dependencies: [ebbgrad_dep, program_allocator, math, libcsv, composer],
  )
endif
if stb.found() and libexif.found()
  tutorial_programs += executable(
    'classify-images',
    ['tutorial/classify_images.c', 'tutorial/image_files.c'],
    link_with: tutorial_shared,
    dependencies: [ebbgrad_dep, program_allocator, stb, libexif],
  )
endif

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

# A stock interpreter cannot load a sanitized module, which is built only so that it is linted.
tcl = dependency('tcl', version: ['>=8.6', '<9'], required: false, include_type: 'system')
binds_tcl = tcl.found() and not sanitized
if tcl.found()
  tcl_binding = shared_module(
    'ebbtcl',
    'bind_tcl/binding.c',
    name_prefix: '',
    c_args: '-DUSE_TCL_STUBS',
    dependencies: [ebbgrad_dep, tcl],
  )
endif
