fuzz_settings = {
  'sources': op_cases + files('applying.c', 'calls.c', 'checkpoints.c', 'programs.c', 'readers.c', 'support.c'),
  'include_directories': include_directories('..'),
  'link_with': testing,
  'dependencies': [ebbgrad_dep, cmocka, math, zlib],
}

test(
  'fuzz/test_regressions',
  executable('test_regressions', 'test_regressions.c', kwargs: fuzz_settings),
  args: meson.current_source_dir() / 'regressions',
  kwargs: settings,
)

if get_option('fuzz')
  executable('fuzz', 'libfuzzer.c', link_args: '-fsanitize=fuzzer', kwargs: fuzz_settings)
endif
