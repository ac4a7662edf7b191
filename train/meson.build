train_sources = files(
  'batches.c',
  'gradcheck.c',
  'idx.c',
  'input_file.c',
  'layers.c',
  'module.c',
  'optimizer.c',
  'sequential.c',
)
