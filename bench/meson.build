workloads = static_library('workloads', 'workloads.c', dependencies: ebbgrad_dep)
children = static_library(
  'children',
  'child.c',
  c_args: '-DBENCH_FOLDER="@0@"'.format(meson.current_source_dir()),
  dependencies: ebbgrad_dep,
)
bench_dep = declare_dependency(
  link_with: [workloads, children],
  dependencies: [ebbgrad_dep, program_allocator, math],
)

bench_memory = executable('bench-memory', 'measure.c', 'memory.c', dependencies: bench_dep)
executable('bench-loop', 'loop.c', dependencies: bench_dep)
speed_worker = executable('speed-worker', 'speed_worker.c', dependencies: [bench_dep, openblas])
executable('bandwidth', 'bandwidth.c', dependencies: [bench_dep, threads])
