/* A stand-in for the driver, steered by the macros DRIVER, GPU, SM, INIT and FAULT. It runs no PTX:
   it works out in C what the probe's kernel must store, so it tests the calls and the judging, not the kernel. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int fault(const char *name) { return !strcmp(FAULT, name); }

static int started, current;

int nvmlInit_v2(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) {
  return snprintf(text, size, "%s", DRIVER) < 0;
}

int cuGetErrorName(int number, const char **name) { return *name = "CUDA_ERROR_FAKE", 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuInit(unsigned flags) { return started = 1, INIT; }
int cuDeviceGetCount(int *count) { return *count = 1, started ? 0 : 3; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, started ? 0 : 3; }
int cuDeviceGetName(char *name, int size, int device) {
  return snprintf(name, size, "%s", GPU) < 0;
}
int cuDeviceGetAttribute(int *value, int key, int device) {
  *value = key == 75 ? SM / 10 : key == 76 ? SM % 10 : fault("exclusive") * 3;
  return key == 75 || key == 76 || key == 20 ? 0 : 1;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &current, 0; }
int cuCtxSetCurrent(void *context) { return current = context == &current, 0; }
int cuCtxSynchronize(void) {
  while (fault("hang")) sleep(1);
  return 0;
}
int cuModuleLoadDataEx(void **module, const char *ptx, unsigned count, int *options, void **values) {
  if (fault("jit") && options[0] == 5) return snprintf(values[0], (size_t)values[1], "no compiler"), 221;
  return *module = strdup(ptx), current ? 0 : 201;
}
int cuModuleGetFunction(void **function, char *module, const char *name) {
  return (*function = strstr(module, name)) ? 0 : 500;
}
int cuMemAlloc_v2(void **memory, size_t size) { return *memory = malloc(size), 0; }
int cuMemsetD32_v2(void *memory, unsigned value, size_t words) { return memset(memory, 0, words * 4), 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }

int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned threads, unsigned by,
                   unsigned bz, unsigned shared, void *stream, void **parameters, void **extra) {
  if (fault("crash")) raise(SIGSEGV);
  if (gx * gy * gz * by * bz != 1 || stream || extra) return 1;
  uint32_t *out = *(uint32_t **)parameters[0];
  for (unsigned thread = 0; thread < threads; thread++, out += 4) {
    for (unsigned lane = 0, other = thread & ~31u; lane < 32; lane++, other++) {
      out[0] += other * other + 7;
      out[1] |= (uint32_t)(other % 3 == 0 && !fault("vote")) << lane;
    }
    out[2] = (127 - thread) * (127 - thread) + 7;
    out[3] = threads - 27;
  }
  return 0;
}
