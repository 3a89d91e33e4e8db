foreach name : ['injection', 'settings', 'shares']
  program = executable(
    name + '_test',
    name + '_test.c',
    policy_sources,
    include_directories: private_includes,
    link_with: test_support,
    dependencies: [cmocka, libuv],
  )
  test(name, program, suite: 'policy')
endforeach
