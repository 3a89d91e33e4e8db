sources += files('cgroup.c', 'cpus.c', 'forks.c', 'fence.c', 'placement.c', 'thread.c')
