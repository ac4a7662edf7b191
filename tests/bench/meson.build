# Under a sanitizer the workloads would take minutes.
if not sanitized
  scripts = {
    'test_peaks': [bench_memory],
  }
endif
