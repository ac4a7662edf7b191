cli_sources = files(
  'bench.c',
  'info.c',
  'inspect.c',
  'main.c',
  'options.c',
  'run.c',
  'text.c',
)
cli_dependencies = [math]
if has_models
  cli_sources += files(
    'models/common.c',
    'models/evaluate.c',
    'models/export.c',
    'models/finetune.c',
    'models/generate.c',
    'models/tokenize.c',
  )
  cli_dependencies += [dynamic_loader, jansson, zlib]
endif
