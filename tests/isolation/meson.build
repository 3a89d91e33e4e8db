load = static_library(
  'load',
  'load.c',
  include_directories: private_includes,
  dependencies: [cmocka, libuv],
)

foreach name : [
  'crowds',
  'fair_time',
  'lending',
  'neighbours',
  'preemption',
  'rescue',
  'sleepers',
  'timers',
  'wakeups',
]
  program = executable(name + '_test', name + '_test.c', link_with: [load, scene], dependencies: test_support_dep)
  test(name, program, suite: 'isolation', timeout: 300)
endforeach
