sources += files('agent.c', 'channel.c', 'channel_wait.c', 'mutex.c', 'pipeline.c')
