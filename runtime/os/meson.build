sources += files('cgroup.c', 'cpus.c', 'fence.c', 'forks.c', 'placement.c', 'thread.c')
