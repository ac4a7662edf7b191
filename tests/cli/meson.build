if has_files
  scripts = {
    'test_tool': [ebb_tool, gpt, root],
  }
endif
