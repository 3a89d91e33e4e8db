policy_sources = files('dispatch.c', 'fairness.c', 'injection.c', 'settings.c', 'shares.c', 'sleep.c')
sources += policy_sources
