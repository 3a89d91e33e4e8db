program = executable('exactly_once_test', 'exactly_once_test.c', dependencies: test_support_dep)
on_both_kinds += [['stress', 'exactly_once', program]]
