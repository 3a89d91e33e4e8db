/* What the sanitizers need to be told. */
#ifndef ROTA_GROUPS_BASE_SANITIZERS_H
#define ROTA_GROUPS_BASE_SANITIZERS_H

#ifndef __has_feature
#define __has_feature(name) 0 /* gcc */
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

#endif
