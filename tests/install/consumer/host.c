/* A program that is not linked to Rota. It loads each plugin that it is given, which is main.c
 * under another name, and runs it. A later plugin sees the symbols of the earlier ones. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
    union {
      void *symbol;
      int (*run)(void);
    } entry = {plugin ? dlsym(plugin, "plugin_main") : NULL};
    if (!entry.symbol)
      puts(dlerror());
    if (!entry.symbol || entry.run() != 0)
      return 1;
  }
  return 0;
}
