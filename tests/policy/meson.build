foreach name : ['dispatch', 'fairness', 'fibers', 'injection', 'settings', 'shares', 'sleep']
  program = executable(
    name + '_test',
    name + '_test.c',
    objects: rota.extract_objects(policy_sources),
    dependencies: bare_dep,
  )
  test(name, program, suite: 'policy')
endforeach
