# Some functions have their tests only in a build with every feature.
if has_files and lua.found() and mpi.found()
  scripts = {
    'test_called': [library.get_shared_lib(), lua_library, mpi_library, '--', callers],
  }
endif
