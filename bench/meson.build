bench_settings = {
  'c_args': '-DBENCH_FOLDER="@0@"'.format(meson.current_source_dir()),
  'dependencies': [ebbgrad_dep, program_allocator, math],
}
workload_sources = files('workloads.c')
bench_memory = executable(
  'bench-memory',
  'child.c',
  'measure.c',
  'memory.c',
  workload_sources,
  kwargs: bench_settings,
)
executable('bench-loop', 'child.c', 'loop.c', kwargs: bench_settings)
speed_worker = executable(
  'speed-worker',
  'child.c',
  'speed_worker.c',
  workload_sources,
  c_args: bench_settings['c_args'],
  dependencies: bench_settings['dependencies'] + [openblas],
)
