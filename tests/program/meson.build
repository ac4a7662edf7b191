stale_plugin = shared_module('stale_plugin', 'stale_plugin.c', include_directories: public_includes)

programs = {
  'test_as_eager': {},
  'test_capture': {},
  'test_control': {},
  'test_interrupts': {},
  'test_plugins': {'args': [along_axis, stale_plugin]},
  'test_queries': {},
  'test_trainable': {},
}
if has_files
  programs += {
    'test_every_op': {'libraries': op_cases, 'sources': no_fsync},
    'test_files': {'sources': no_fsync},
    'test_passes': {'sources': no_fsync},
  }
endif
