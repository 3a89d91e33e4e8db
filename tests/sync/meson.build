foreach name : [
  'agent',
  'channel',
  'condition',
  'current_token',
  'mutex',
  'pipeline',
  'rwlock',
  'select',
  'semaphore',
  'token',
]
  program = executable(
    name + '_test',
    name + '_test.c',
    'common.c',
    objects: rota_objects,
    include_directories: private_includes,
    link_with: [test_loop, test_support],
    dependencies: [cmocka, libuv, threads, heap_dep, meson.get_compiler('c').find_library('m')],
  )
  on_both_kinds += [['sync', name, program]]
endforeach
