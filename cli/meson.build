cli_sources = files(
  'info.c',
  'inspect.c',
  'main.c',
  'options.c',
  'run.c',
  'text.c',
)
cli_dependencies = [ebbgrad_dep, ebbgrad_models_dep, program_allocator, math]
if has_models
  cli_sources += files(
    '../hosts/common/transport.c',
    'models/common.c',
    'models/evaluate.c',
    'models/export.c',
    'models/finetune.c',
    'models/generate.c',
    'models/tokenize.c',
  )
  cli_dependencies += [dynamic_loader, jansson, zlib]
endif
