os_link_args = {
  'cgroup': [],
  'lock': [],
  'placement': ['-Wl,--wrap=setpriority,--wrap=sched_setaffinity,--wrap=pthread_setschedparam'],
  'stack': [],
  'thread': [],
}

foreach name, link_args : os_link_args
  program = executable(
    name + '_test',
    name + '_test.c',
    objects: rota.extract_objects(policy_sources, os_sources, switch_source),
    link_args: link_args,
    dependencies: bare_dep,
  )
  test(name, program, suite: 'os', timeout: 120)
endforeach
