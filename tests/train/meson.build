ranks = static_library('ranks', 'distributed/follow.c', 'distributed/threads.c', dependencies: testing_dep)

programs = {
  'data/test_batches': {},
  'distributed/test_failures': {'suite': 'threads', 'libraries': ranks},
  'nn/test_init': {},
  'nn/test_layer_calls': {},
  'nn/test_layers': {},
  'nn/test_lists': {},
  'nn/test_mistakes': {},
  'nn/test_modules': {},
  'optim/test_optimizers': {},
  'optim/test_schedules': {},
}
if has_files
  programs += {
    'distributed/test_parallel': {'suite': 'threads', 'libraries': ranks},
    'nn/test_weights': {},
    'saving/test_saving': {},
  }
endif

if mpi.found()
  over_mpi = executable(
    'over-mpi',
    'distributed/over_mpi.c',
    link_with: ranks,
    dependencies: [testing_dep, ebbgrad_mpi_dep, mpi],
  )
  callers += over_mpi
  # MPI itself leaks.
  if not sanitized
    scripts += {'distributed/test_mpi': [root, over_mpi, fashion_mnist_mpi, lua.found() ? lua_module : []]}
  endif
endif
