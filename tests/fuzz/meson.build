if not (has_files and has_models)
  subdir_done()
endif

targets = static_library(
  'fuzz_targets',
  'applying.c',
  'calls.c',
  'checkpoints.c',
  'models.c',
  'programs.c',
  'readers.c',
  'support.c',
  dependencies: [testing_dep, ebbgrad_models_dep],
)
fuzz_settings = {'link_with': [targets, op_cases], 'dependencies': [testing_dep, ebbgrad_models_dep]}

# Not among `programs`: the targets name functions that the recorded inputs never reach.
test(
  'fuzz/test_regressions',
  executable('test_regressions', 'test_regressions.c', kwargs: fuzz_settings),
  args: meson.current_source_dir() / 'regressions',
  kwargs: settings,
)

if get_option('fuzz')
  executable('fuzz', 'libfuzzer.c', link_args: '-fsanitize=fuzzer', kwargs: fuzz_settings)
endif
