/* A LiteRT delegate that takes no operator. It writes its options to the file that "log" names,
   and "refuse" makes it fail as one with no accelerator does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int prepare(void *context, void *delegate) { return 0; }

void *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                    void (*report)(const char *)) {
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(keys[i], "refuse")) {
      report(values[i]);
      return NULL;
    }
    if (!strcmp(keys[i], "abort")) abort();
    if (!strcmp(keys[i], "log")) {
      FILE *log = fopen(values[i], "w");
      for (size_t j = 0; j < count; j++) fprintf(log, "%s=%s\n", keys[j], values[j]);
      fclose(log);
    }
  }
  void **delegate = calloc(16, sizeof(void *));
  delegate[1] = prepare;
  return delegate;
}

void tflite_plugin_destroy_delegate(void *delegate) { free(delegate); }
