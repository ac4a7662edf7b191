# Some functions have their tests only in a build with every feature.
if has_files and has_models and lua.found() and mpi.found()
  scripts = {
    'test_called': [library.get_shared_lib(), lua_library, models_library, mpi_library, '--', callers],
  }
endif
