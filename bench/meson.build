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
speed_worker = executable('speed-worker', 'speed_worker.c', dependencies: bench_dep)
executable('bandwidth', 'bandwidth.c', dependencies: [bench_dep, threads])

if is_variable('core')
  shared_module(
    'modelled-cores',
    'modelled_cores.c',
    objects: core.extract_all_objects(recursive: false),
    name_prefix: '',
    include_directories: include_directories('..'),
    link_args: '-Wl,--wrap=ebbi_parallel_for,--wrap=ebbi_parallel_for_balanced',
    dependencies: host_dep.partial_dependency(includes: true, links: true, link_args: true),
  )
endif
