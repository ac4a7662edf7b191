cli_sources = files(
  'info.c',
  'inspect.c',
  'main.c',
  'run.c',
  'text.c',
)
