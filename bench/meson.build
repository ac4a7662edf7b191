bench_workloads = files('workloads.c')
bench_memory = executable(
  'bench-memory',
  'measure.c',
  'memory.c',
  bench_workloads,
  dependencies: [ebbgrad_dep, program_allocator, math],
)
