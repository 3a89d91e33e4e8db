sources += files('cgroup.c', 'cpus.c', 'fence.c', 'placement.c', 'thread.c')
