if has_files
  programs = {
    'test_allocations': {'sources': files('failing_malloc.c') + no_fsync, 'allocator': [], 'priority': 2},
    'test_limits': {},
    'test_saves': {},
    'test_side_by_side': {'suite': 'threads'},
  }
endif
