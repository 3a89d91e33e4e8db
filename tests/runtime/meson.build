scene = static_library(
  'scene',
  'census.c',
  'scene.c',
  include_directories: private_includes,
  dependencies: [cmocka, libuv],
)

foreach name : [
  'bounds',
  'contexts',
  'current',
  'events',
  'exit',
  'fork',
  'groups',
  'injection',
  'lifetime',
  'memory',
  'order',
  'placement',
  'policy',
  'races',
  'shares',
  'shutdown',
  'signals',
  'stalls',
  'waiting',
  'workers',
]
  program = executable(name + '_test', name + '_test.c', link_with: scene, dependencies: test_support_dep)
  on_both_kinds += [['runtime', name, program]]
endforeach
