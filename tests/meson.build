cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  warning('cmocka was not found, so the tests are left out')
  subdir_done()
endif

# Tests run on the library's own objects, plus a check of the pool's invariants after each dispatch.
pool_checks = static_library(
  'pool_checks',
  pool_source,
  pool_check_source,
  include_directories: private_includes,
  dependencies: libuv,
  gnu_symbol_visibility: 'hidden',
  c_args: [library_c_args, '-DROTA_CHECKED'],
)
# For tests of internal functions, which a shared library hides.
rota_objects = [rota.extract_objects(sources), pool_checks.extract_all_objects(recursive: false)]
checked_rota = shared_library(
  'checked_rota',
  objects: rota_objects,
  dependencies: [libuv, threads],
  link_args: library_link_args,
)
unchecked_rota_dep = rota_dep
rota_dep = declare_dependency(link_with: checked_rota, include_directories: public_includes, dependencies: threads)

foreach suite : [
  'support',
  'policy',
  'os',
  'groups',
  'runtime',
  'task',
  'executors',
  'parallel',
  'sync',
  'isolation',
  'stress',
  'model',
  'simulator',
  'instructions',
  'soak',
  'faults',
  'seeing',
  'safety',
]
  subdir(suite)
endforeach
