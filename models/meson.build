models_option = get_option('models')
pcre2 = dependency('libpcre2-8', required: models_option, include_type: 'system')
utf8proc = dependency('libutf8proc', required: models_option, include_type: 'system')
has_models = models_option.require(
  jansson.found() and zlib.found() and pcre2.found() and utf8proc.found(),
  error_message: 'language models need Jansson and zlib too',
).allowed()
models_flag = '-DEBB_HAVE_MODELS=@0@'.format(has_models.to_int())
ebbgrad_models_dep = declare_dependency(compile_args: models_flag)
built_in_models_dep = ebbgrad_models_dep
if not has_models
  subdir_done()
endif

models_sources = files(
  'decoder/adapter.c',
  'decoder/config.c',
  'decoder/decoder.c',
  'decoder/frequencies.c',
  'decoder/gguf_config.c',
  'decoder/loss.c',
  'decoder/open.c',
  'decoder/parts.c',
  'export.c',
  'generate.c',
  'support.c',
  'template/built_ins.c',
  'template/expression.c',
  'template/lexer.c',
  'template/statements.c',
  'template/values.c',
  'tokenizer/bpe.c',
  'tokenizer/chat.c',
  'tokenizer/decode.c',
  'tokenizer/encode.c',
  'tokenizer/from_json.c',
  'tokenizer/gguf_vocabulary.c',
  'tokenizer/normalize.c',
  'tokenizer/open.c',
  'tokenizer/pattern.c',
  'tokenizer/vocabulary.c',
  'tuning/begin.c',
  'tuning/corpus.c',
  'tuning/data_file.c',
  'tuning/evaluate.c',
  'tuning/examples.c',
  'tuning/folder.c',
  'tuning/plain_text.c',
  'tuning/plot.c',
  'tuning/reader.c',
  'tuning/rows.c',
  'tuning/settings.c',
  'tuning/step.c',
)
models_dependencies = [math, jansson, zlib, pcre2, utf8proc]

models_objects = static_library(
  'models',
  models_sources,
  c_args: '-ffp-contract=off',
  include_directories: private_includes,
  dependencies: models_dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

# For a host, which carries the core inside it too.
built_in_models_dep = declare_dependency(
  compile_args: models_flag,
  include_directories: include_directories('.'),
  link_with: models_objects,
  dependencies: models_dependencies,
)
if for_python
  subdir_done()
endif

models_library = shared_library(
  'ebbgrad-models',
  objects: models_objects.extract_all_objects(recursive: false),
  dependencies: [ebbgrad_dep, models_dependencies],
  install_rpath: '$ORIGIN',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
install_headers('ebbgrad_models.h')
pkgconfig.generate(models_library, description: 'Runs and fine-tunes language models with ebbgrad', requires: library)
ebbgrad_models_dep = declare_dependency(
  compile_args: models_flag,
  include_directories: include_directories('.'),
  link_with: models_library,
  dependencies: ebbgrad_dep,
)
meson.override_dependency('ebbgrad-models', ebbgrad_models_dep)
