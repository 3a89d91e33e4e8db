stage = static_library(
  'fiber_stage',
  'stage.c',
  'turns.c',
  include_directories: private_includes,
  dependencies: [cmocka, libuv],
)

# Each program, with its further sources.
fiber_tests = {
  'belongings': '../safety/modes.c',
  'blocking': [],
  'forks': [],
  'kinds': [],
  'lifetime': [],
  'limits': [],
  'shares': [],
  'spreading': [],
  'waiting': [],
}
if add_languages('cpp', required: false, native: false)
  fiber_tests += {'exceptions': 'catching.cc'}
endif

foreach name, more_sources : fiber_tests
  program = executable(
    name + '_test',
    name + '_test.c',
    more_sources,
    link_with: [stage, load, scene],
    dependencies: [test_support_dep, libm],
    override_options: 'cpp_std=c++17',
  )
  test('fiber_' + name, program, suite: ['fibers', 'on_fibers'], timeout: 300)
endforeach
