/* Threads that last for one run of the kernel. */

typedef void Sweep(real *shared, real *scratch, const Batch *batch, long shard);

#if SHARDS == 1
typedef struct {
    real *memory;
} Team;

INLINE void assemble(Team *team, real *memory, long threads) { team->memory = memory; }
INLINE void disband(Team *team) {}
INLINE void share(Team *team, Sweep *sweep, const Batch *batch) {
    sweep(team->memory, team->memory + SHARED_SIZE, batch, 0);
}
#else
#include <pthread.h>
#include <sched.h>

#define SPINS_BEFORE_YIELDING 400
#define READ(counter) __atomic_load_n(&(counter), __ATOMIC_ACQUIRE)

typedef struct Team Team;
typedef struct {
    Team *team;
    real *scratch;
    pthread_t thread;
} Helper;

/* Shards are numbered on and on, and go to whichever thread asks first. So no thread waits for one that the system
   has not scheduled, unless that one is in the middle of a shard. */
struct Team {
    real *memory;
    Helper helpers[SHARDS - 1];
    long helper_count;
    __attribute__((aligned(64))) Sweep *sweep;
    const Batch *batch;
    long offered, taken, finished, disbanded;
};

INLINE void wait_a_little(long *spins) {
    if (++*spins < SPINS_BEFORE_YIELDING) relax();
    else sched_yield();
}

static int take_shard(Team *team, real *scratch) {
    long ticket = READ(team->taken);
    if (ticket >= READ(team->offered)) return 0;
    if (__atomic_compare_exchange_n(&team->taken, &ticket, ticket + 1, 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
        team->sweep(team->memory, scratch, team->batch, ticket % SHARDS);
        __atomic_fetch_add(&team->finished, 1, __ATOMIC_RELEASE);
    }
    return 1;
}

static void *help(void *argument) {
    Helper *self = argument;
    set_mode(get_mode() | FLUSH_DENORMALS);
    for (long spins = 0; !READ(self->team->disbanded);)
        if (take_shard(self->team, self->scratch)) spins = 0;
        else wait_a_little(&spins);
    return 0;
}

/* A thread that cannot be started is simply not there to help. */
static void assemble(Team *team, real *memory, long threads) {
    *team = (Team){.memory = memory};
    for (long i = 1; i < threads && i < SHARDS; i++) {
        Helper *helper = team->helpers + team->helper_count;
        *helper = (Helper){.team = team, .scratch = memory + SHARED_SIZE + i * SCRATCH_SIZE};
        team->helper_count += pthread_create(&helper->thread, 0, help, helper) == 0;
    }
}

static void disband(Team *team) {
    __atomic_store_n(&team->disbanded, 1, __ATOMIC_RELEASE);
    for (long i = 0; i < team->helper_count; i++) pthread_join(team->helpers[i].thread, 0);
}

OUTLINE void share(Team *team, Sweep *sweep, const Batch *batch) {
    long goal = team->offered + SHARDS;
    team->sweep = sweep, team->batch = batch;
    __atomic_store_n(&team->offered, goal, __ATOMIC_RELEASE);
    while (take_shard(team, team->memory + SHARED_SIZE)) {}
    for (long spins = 0; READ(team->finished) < goal;) wait_a_little(&spins);
}
#endif
