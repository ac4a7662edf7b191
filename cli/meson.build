cli_sources = files(
  'inspect.c',
  'main.c',
)
