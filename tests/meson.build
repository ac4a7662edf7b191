cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

root = meson.project_source_root()
testing = static_library(
  'testing',
  'support/families.c',
  'support/scratch.c',
  'support/testing.c',
  dependencies: [ebbgrad_dep, cmocka],
)
settings = {
  'protocol': 'tap',
  'timeout': 900,
  'env': {
    'CMOCKA_MESSAGE_OUTPUT': 'TAP',
    'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
    'ASAN_OPTIONS': 'abort_on_error=0',
    'TSAN_OPTIONS': 'halt_on_error=1',
  },
}

op_cases = files(
  'ops/cases/elementwise.c',
  'ops/cases/formulas.c',
  'ops/cases/image.c',
  'ops/cases/index.c',
  'ops/cases/network.c',
  'ops/cases/reduction.c',
  'ops/cases/shape.c',
  'ops/trial.c',
)

# Each program is named for its source, and lists what else it needs. The longest comes first.
programs = {
  'ops/test_registry': op_cases,
  'ops/kernels/test_gemm': [],
  'ops/kernels/test_approximations': [],
  'ops/test_bad_input': [],
  'ops/test_functions': [],
  'ops/test_networks': [],
  'ops/test_values': [],
  'runtime/alloc/test_memory': [],
  'runtime/test_ownership': [],
  'runtime/test_random': [],
  'runtime/test_tensor': [],
  'runtime/test_threads': [],
  'autograd/remat/test_activation_checkpoint': [],
  'autograd/backward/test_diagnosis': [],
  'autograd/backward/test_differentiate': [],
  'autograd/backward/test_engine': [],
  'autograd/graph/test_custom_nodes': [],
  'autograd/graph/test_hooks': [],
  'autograd/apply/test_in_place': [],
  'autograd/test_random_programs': [],
  'autograd/graph/test_release': [],
  'autograd/apply/test_user_ops': [],
  'autograd/remat/test_budget': [],
  'autograd/remat/test_lean': [],
  'autograd/remat/test_random_savings': [],
  'autograd/remat/test_savers': [],
  'train/distributed/test_failures': 'train/distributed/threads.c',
  'program/test_capture': [],
  'program/test_control': [],
  'train/data/test_batches': [],
  'runtime/io/test_idx': [],
  'train/nn/test_init': [],
  'train/nn/test_layers': [],
  'train/nn/test_modules': [],
  'train/optim/test_optimizers': [],
  'train/optim/test_schedules': [],
}
has_files = jansson.found() and zlib.found()
if has_files
  programs += {
    'train/distributed/test_parallel': ['train/distributed/follow.c', 'train/distributed/threads.c'],
    'faults/test_allocations': 'faults/failing_malloc.c',
    'faults/test_limits': [],
    'faults/test_saves': [],
    'faults/test_side_by_side': [],
    'runtime/io/test_files': [],
    'train/saving/test_saving': [],
    'program/test_every_op': op_cases,
    'program/test_files': [],
  }
endif

foreach name, sources : programs
  allocator = name == 'faults/test_allocations' ? [] : program_allocator
  program = executable(
    name.underscorify(),
    name + '.c',
    sources,
    c_args: [
      '-DHAVE_ZLIB=@0@'.format(zlib.found().to_int()),
      '-DLINKS_JEMALLOC=@0@'.format((jemalloc.found() and not sanitized).to_int()),
    ],
    link_with: testing,
    dependencies: [ebbgrad_dep, allocator, cmocka, math, threads, openblas, zlib],
  )
  suite = name.startswith('ops/') or name == 'runtime/test_random' ? 'kernels' : []
  if name.startswith('train/distributed/') or name == 'faults/test_side_by_side'
    suite = 'threads'
  endif
  if name == 'ops/test_registry'
    foreach share : ['0/4', '1/4', '2/4', '3/4']
      test(f'@name@ @share@', program, args: share, suite: suite, kwargs: settings)
    endforeach
  else
    test(name, program, suite: suite, kwargs: settings)
  endif
endforeach

executable(
  'twin',
  'conformance/twin.c',
  workload_sources,
  include_directories: private_includes,
  dependencies: [ebbgrad_dep, program_allocator],
)

shared = library.get_shared_lib()
sanitizer_flags = sanitized ? ['-fsanitize=' + get_option('b_sanitize')] : []
scripts = {
  'project/test_structure': [root, shared, library.get_static_lib()],
  'project/test_docs': [root, shared, compiler.cmd_array(), sanitizer_flags],
  'project/test_programs': [fashion_mnist, bench_memory, speed_worker],
}
if has_files
  scripts += {'project/test_examples': [gpt, oscillator, small_examples], 'cli/test_tool': [ebb_tool, gpt, root]}
endif
list_ops = executable('list-ops', '../tools/api/list_ops.c', dependencies: ebbgrad_dep)
if not sanitized and compiler.get_id() == 'gcc' and find_program('abidiff', required: false).found()
  scripts += {'api/test_record': [root, list_ops, lua.found() ? lua_module : []]}
endif
# It builds the project again, so once is enough.
if not sanitized and compiler.get_id() == 'gcc'
  built = [meson.project_build_root(), get_option('prefix'), lua.found().to_string()]
  scripts += {'project/test_install': [root, built]}
endif
if get_option('b_sanitize') == 'address,undefined'
  misbehave = executable('misbehave', 'project/misbehave.c', dependencies: ebbgrad_dep)
  scripts += {'project/test_sanitizers': [misbehave]}
endif

if has_files
  subdir('fuzz')
endif

# MPI itself leaks.
if mpi.found() and not sanitized
  over_mpi = executable(
    'over-mpi',
    'train/distributed/follow.c',
    'train/distributed/over_mpi.c',
    link_with: testing,
    dependencies: [ebbgrad_mpi_dep, mpi, math],
  )
  scripts += {'train/distributed/test_mpi': [root, over_mpi, fashion_mnist_mpi, lua.found() ? lua_module : []]}
endif

if lua.found()
  subdir('hosts/lua')
endif

foreach name, arguments : scripts
  test(name, find_program(name + '.sh'), args: arguments, kwargs: settings)
endforeach
