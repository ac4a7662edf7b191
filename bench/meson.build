bench_memory = executable(
  'bench-memory',
  'measure.c',
  'memory.c',
  'workloads.c',
  dependencies: [ebbgrad_dep, program_allocator, math],
)
