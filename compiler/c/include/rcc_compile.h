/* Compiles MLIR to a bundle, which rcc_rt.h runs. Link with -lrcc_compile.
 *
 * Any number of threads may compile at once. The library prints nothing, starts no program, and exports
 * only the functions below, so it can share a process with another LLVM or MLIR. */
#ifndef RCC_COMPILE_H
#define RCC_COMPILE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rcc_compile_status {
  RCC_COMPILE_OK = 0,
  RCC_COMPILE_ERROR_SOURCE = 1,    /* The source cannot be read, or cannot be compiled with these options. */
  RCC_COMPILE_ERROR_ARGUMENTS = 2, /* An option is not valid, or a pointer is null. */
  RCC_COMPILE_ERROR_INTERNAL = 3   /* A bug in rcc. */
} rcc_compile_status;

typedef enum rcc_severity { RCC_SEVERITY_ERROR, RCC_SEVERITY_WARNING, RCC_SEVERITY_REMARK } rcc_severity;

typedef struct rcc_diagnostic {
  rcc_severity severity;
  uint32_t line;        /* Counts from 1. It is 0 where it is unknown. */
  uint32_t column;      /* Counts bytes, from 1. */
  const char *file;     /* Empty if the diagnostic is about no file. */
  const char *message;  /* What was found. */
  const char *rendered; /* As the rcc command prints it, with the source line, notes and help. */
} rcc_diagnostic;

/* The outcome of a compilation. It never changes, and owns all that the functions below return. */
typedef struct rcc_compilation rcc_compilation;

/* rcc's version, such as "0.1.0". */
const char *rcc_compiler_version(void);

/* Compiles `size` bytes of MLIR text or bytecode. `name` is what diagnostics call them.
 *
 * Each option is one word of the rcc command's line, such as "--target=gfx1100". Those that decide what
 * code is made are taken, and so is --emit.
 *
 * Whatever the status, `*out` is set and must be freed. After a failure it has one error and no output. */
rcc_compile_status rcc_compile(const char *name, const void *source, size_t size, const char *const *options,
                               size_t option_count, rcc_compilation **out);

/* Compiles a file. Its bytes are freed once they are parsed, which saves one copy of a network's weights. */
rcc_compile_status rcc_compile_file(const char *path, const char *const *options, size_t option_count,
                                    rcc_compilation **out);

/* The bundle, or the output of the stage that --emit names. It does not end with a zero byte. */
const void *rcc_compilation_output(const rcc_compilation *compilation, size_t *size);

/* The error, or else the warnings and remarks. */
const rcc_diagnostic *rcc_compilation_diagnostics(const rcc_compilation *compilation, size_t *count);

/* How each kernel was compiled, as `rcc --explain` prints it. */
const char *rcc_compilation_report(const rcc_compilation *compilation);

/* Null is ignored. */
void rcc_compilation_free(rcc_compilation *compilation);

#ifdef __cplusplus
}
#endif

#endif
