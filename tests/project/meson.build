shared = library.get_shared_lib()
sanitizer_flags = sanitized ? ['-fsanitize=' + get_option('b_sanitize')] : []

scripts = {
  'test_docs': [root, shared, compiler.cmd_array(), sanitizer_flags],
  'test_programs': [fashion_mnist, bench_memory, speed_worker],
  'test_structure': [root, shared, library.get_static_lib()],
}
if has_files
  scripts += {'test_examples': [gpt, oscillator, small_examples]}
endif
if tutorial_programs.length() == 2
  convert_image = executable('convert-image', 'convert_image.c', dependencies: stb)
  scripts += {'test_tutorial': [root, shared, tutorial_programs, convert_image, compiler.cmd_array(), sanitizer_flags]}
endif
if get_option('b_sanitize') == 'address,undefined'
  scripts += {'test_sanitizers': [executable('misbehave', 'misbehave.c', dependencies: ebbgrad_dep)]}
endif
if binds_tcl and find_program('tclsh', required: false).found()
  scripts += {'test_binding': [root, tcl_binding]}
endif
