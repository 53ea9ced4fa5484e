/* Serves checked.mlir through watched-hip.c. The second argument is `threads`, `failures` or `graph`. */
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <rcc_rt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) \
  if (!(condition)) exit(printf("line %d fails: %s; %s\n", __LINE__, #condition, rcc_last_error()) > 0)
enum { COLUMNS = 5, MOST_ROWS = 12, THREADS = 8, CALLS = 10000 };

static _Atomic long *countdown, *live, *allocations, *uploads_of_weights;
static const char **failed;
static rcc_module *module;

/* A stream, with an argument and a result on the host and on the device. */
typedef struct {
  hipStream_t stream;
  unsigned seed;
  int x[MOST_ROWS][COLUMNS], y[MOST_ROWS][COLUMNS];
  rcc_tensor argument, result;
  rcc_context *context;
} Client;

static void open_client(Client *client, unsigned seed) {
  *client = (Client){.seed = seed, .argument = {NULL, RCC_I32, 2, {MOST_ROWS, COLUMNS}}};
  client->result = client->argument;
  MUST(!hipStreamCreateWithFlags(&client->stream, hipStreamNonBlocking));
  MUST(!hipMalloc(&client->argument.data, sizeof client->x) && !hipMalloc(&client->result.data, sizeof client->y));
}

/* Queues new data, whose first element has this sign. */
static void feed(Client *client, size_t rows, int sign) {
  for (size_t i = 0; i < rows * COLUMNS; i++) client->x[i / COLUMNS][i % COLUMNS] = 1 + rand_r(&client->seed) % 999;
  client->x[0][0] *= sign;
  client->argument.shape[0] = client->result.shape[0] = rows;
  MUST(!hipMemcpyAsync(client->argument.data, client->x, sizeof client->x, hipMemcpyHostToDevice, client->stream));
}

static int is_right(const Client *client) {
  const int weights[] = {2, 3, 5, 7, 11};
  int rows = client->argument.shape[0], across[MOST_ROWS] = {0}, down[COLUMNS] = {0};
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < COLUMNS; j++) across[i] += client->x[i][j], down[j] += client->x[i][j];
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < COLUMNS; j++)
      if (client->y[i][j] != client->x[i][j] * weights[j] + across[i] + down[j]) return 0;
  return 1;
}

static int receives_the_answer(Client *client) {
  MUST(!hipMemcpyAsync(client->y, client->result.data, sizeof client->y, hipMemcpyDeviceToHost, client->stream));
  return !hipStreamSynchronize(client->stream) && is_right(client);
}

static rcc_status call(Client *client) {
  return rcc_context_call(client->context, NULL, &client->argument, 1, &client->result, 1, client->stream);
}

static rcc_status wait_for(Client *client) { return rcc_context_wait(client->context, client->stream); }

static rcc_status call_on_host(rcc_executable *executable, Client *client) {
  rcc_tensor argument = client->argument, result = client->result;
  argument.data = client->x, result.data = client->y;
  return rcc_call(executable, NULL, &argument, 1, &result, 1);
}

static size_t arena_for_any_rows(rcc_program *program) {
  size_t most = 0, bytes;
  for (size_t rows = 1; rows <= MOST_ROWS; rows++) {
    MUST(!rcc_program_arena_bytes(program, NULL, &(rcc_tensor){NULL, RCC_I32, 2, {rows, COLUMNS}}, 1, &bytes));
    most = bytes > most ? bytes : most;
  }
  MUST(most > 0);
  return most;
}

static void *serve(void *state) {
  Client *client = state;
  for (int number = 0; number < CALLS / THREADS; number++) {
    int is_bad = rand_r(&client->seed) % 50 == 0;
    feed(client, 1 + rand_r(&client->seed) % MOST_ROWS, is_bad ? -1 : 1);
    MUST(!call(client) && wait_for(client) == (is_bad ? RCC_ERROR_ASSERT : RCC_OK));
    MUST(is_bad || receives_the_answer(client));
  }
  return NULL;
}

static void threads(void) {
  rcc_program *program;
  Client clients[THREADS];
  pthread_t running[THREADS];
  MUST(!rcc_program_load(module, 0, &program));
  for (int i = 0; i < THREADS; i++) {
    open_client(&clients[i], i);
    MUST(!rcc_context_create(program, arena_for_any_rows(program), &clients[i].context));
  }
  rcc_program_free(program);
  *allocations = 0;
  for (int i = 0; i < THREADS; i++) MUST(!pthread_create(&running[i], NULL, serve, &clients[i]));
  for (int i = 0; i < THREADS; i++) MUST(!pthread_join(running[i], NULL));
  for (int i = 0; i < THREADS; i++) rcc_context_free(clients[i].context);
  printf("%d calls are right; uploads of the weights: %ld; allocations meanwhile: %ld; left alive: %ld\n", CALLS,
         *uploads_of_weights, *allocations, *live);
}

/* A step may have another outcome only if the failure was injected into it, and must then succeed when repeated. */
#define STEP(step, wanted) \
  do { \
    const char *before = *failed; \
    if ((step) != (wanted)) MUST(*failed != before && (step) == (wanted)); \
  } while (0)

static void use_everything(Client *client, Client *other) {
  rcc_executable *executable;
  STEP(rcc_executable_load(module, RCC_BEST_DEVICE, &executable), RCC_OK);
  feed(client, 2, -1);
  MUST(call_on_host(executable, client) != RCC_OK);
  feed(client, 3, 1);
  STEP(call_on_host(executable, client), RCC_OK);
  MUST(is_right(client));
  STEP(rcc_call_on_device(executable, NULL, &client->argument, 1, &client->result, 1, client->stream), RCC_OK);
  rcc_executable_free(executable);
  MUST(receives_the_answer(client));

  rcc_program *program;
  STEP(rcc_program_load(module, 0, &program), RCC_OK);
  STEP(rcc_context_create(program, arena_for_any_rows(program), &client->context), RCC_OK);
  STEP(rcc_context_create(program, arena_for_any_rows(program), &other->context), RCC_OK);
  feed(client, 4, -1);
  STEP(call(client), RCC_OK);
  feed(other, 5, 1);
  STEP(call(other), RCC_OK);
  feed(client, 6, 1);
  STEP(call(client), RCC_OK);
  STEP(wait_for(client), RCC_ERROR_ASSERT);
  STEP(wait_for(client), RCC_OK);
  STEP(wait_for(other), RCC_OK);
  MUST(receives_the_answer(client) && receives_the_answer(other));
  rcc_program_free(program);
  rcc_context_free(client->context);
  rcc_context_free(other->context);
}

static void failures(void) {
  Client client, other;
  open_client(&client, 1);
  open_client(&other, 2);
  for (long number = 1;; number++) {
    *countdown = number;
    *failed = NULL;
    use_everything(&client, &other);
    MUST(*live == 0 && !hipDeviceSynchronize());
    if (!*failed) exit(printf("each of %ld calls has failed in turn\n", number - 1) < 0);
    printf("%s\n", *failed);
  }
}

static void graph(void) {
  rcc_program *program;
  Client client;
  open_client(&client, 1);
  MUST(!rcc_program_load(module, 0, &program) && !rcc_context_create(program, 0, &client.context));
  feed(&client, 7, 1);
  MUST(call(&client) == RCC_ERROR_ARGUMENTS);
  puts(rcc_last_error());
  void *arena;
  size_t bytes = arena_for_any_rows(program);
  MUST(!hipMalloc(&arena, bytes) && !rcc_context_set_arena(client.context, arena, bytes));

  hipGraph_t captured;
  hipGraphExec_t graph;
  MUST(!hipStreamBeginCapture(client.stream, hipStreamCaptureModeGlobal) && !call(&client));
  MUST(wait_for(&client) == RCC_ERROR_ARGUMENTS);
  puts(rcc_last_error());
  MUST(!hipStreamEndCapture(client.stream, &captured) && !hipGraphInstantiate(&graph, captured, NULL, NULL, 0));
  for (int sign = -1; sign <= 1; sign += 2) {
    feed(&client, 7, sign);
    MUST(!hipGraphLaunch(graph, client.stream));
  }
  MUST(receives_the_answer(&client) && wait_for(&client) == RCC_ERROR_ASSERT);
  puts(rcc_last_error());
  feed(&client, 7, 1);
  MUST(!hipGraphLaunch(graph, client.stream) && !wait_for(&client) && receives_the_answer(&client));
  puts("the graph goes on");
}

int main(int argc, char **argv) {
  void *hip = dlopen(getenv("RCC_HIP_LIBRARY"), RTLD_NOW);
  MUST(hip && argc == 3 && !rcc_module_from_file(argv[1], &module));
  countdown = dlsym(hip, "countdown"), failed = dlsym(hip, "failed"), live = dlsym(hip, "live");
  allocations = dlsym(hip, "allocations"), uploads_of_weights = dlsym(hip, "uploads_of_weights");
  (!strcmp(argv[2], "threads") ? threads : !strcmp(argv[2], "failures") ? failures : graph)();
  return 0;
}
