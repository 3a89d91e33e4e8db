program = executable(
  'depot_test',
  'depot_test.c',
  objects: rota_objects,
  include_directories: private_includes,
  link_with: test_support,
  dependencies: [cmocka, libuv, threads],
)
test('depot', program, suite: 'stacks', timeout: 120)
