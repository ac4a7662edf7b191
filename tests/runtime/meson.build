programs = {
  'alloc/test_memory': {},
  'io/test_idx': {},
  'test_dtypes': {},
  'test_ownership': {},
  'test_queries': {},
  'test_random': {'suite': 'kernels'},
  'test_tensor': {},
  'test_threads': {},
}
if has_files
  programs += {
    'io/test_archives': {},
    'io/test_file_backed': {'suite': 'threads'},
    'io/test_files': {},
    'io/test_gguf': {},
    'io/test_pytorch_files': {},
    'io/test_tensor_file': {},
  }
endif
