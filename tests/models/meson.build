if not (has_files and has_models)
  subdir_done()
endif

programs = {
  'test_api': {'sources': files('folder.c'), 'dependencies': [ebbgrad_models_dep, jansson]},
  'test_allocations': {
    'sources': files('../faults/failing_malloc.c', 'folder.c') + no_fsync,
    'dependencies': ebbgrad_models_dep,
    'allocator': [],
    'priority': 2,
  },
}
# A stock interpreter cannot load a sanitized module.
runs_lua = lua.found() and not sanitized and find_program('lua5.4', required: false).found()
scripts = {'test_examples': [root, finetune_example, runs_lua ? lua_module : []]}
