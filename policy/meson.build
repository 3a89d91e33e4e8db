policy_sources = files('dispatch.c', 'fairness.c', 'fibers.c', 'injection.c', 'settings.c', 'shares.c', 'sleep.c')
sources += policy_sources
