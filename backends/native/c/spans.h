/* Rows are taken in their own order from the caller's tensors, and shared among the threads of the caller's OpenMP. */

typedef __INT64_TYPE__ number;

/* One of the caller's tensors. In reals, its rows are `stride` apart, and the elements of a row `step`. */
typedef struct {
    real *start;
    number stride, step;
} Column;

typedef struct {
    const Column *columns;
    number count, shards;
    real *const *operands;
} Batch;

/* BLOCK_ROWS rows, of which the first `live` belong to the batch. */
typedef struct {
    const Column *columns;
    number index, first, live;
} Block;

INLINE long shards_in(const Batch *batch) { return batch->shards; }
INLINE long blocks_in(const Batch *batch) { return (batch->count + BLOCK_ROWS - 1) / BLOCK_ROWS; }

INLINE void open_block(Block *block, const Batch *batch, long first, real *scratch) {
    long left = batch->count - first;
    *block = (Block){batch->columns, first / BLOCK_ROWS, first, left < BLOCK_ROWS ? left : BLOCK_ROWS};
}

#if ROWS_IN_LANES
/* A short block is filled up with its first row. The last tile overlaps the one before, to stay within the rows. */
OUTLINE void gather(real *to, const Block *block, long index, long width) {
    const Column column = block->columns[index];
    const real *start = column.start + block->first * column.stride;
    for (long first = 0; first < BLOCK_ROWS; first += LANES, to += LANES) {
        long live = block->live - first;
        if (column.stride == 0 || live <= 0)
            for (long j = 0; j < width; j++) store(to + j * BLOCK_ROWS, repeat(start + j * column.step));
        else if (column.stride == 1 && live >= LANES)
            for (long j = 0; j < width; j++) store(to + j * BLOCK_ROWS, load(start + first + j * column.step));
        else if (column.step == 1 && width >= GROUP) {
#define ROW_START(i, x) start + ((i) < live ? first + (i) : 0) * column.stride
            const real *starts[LANES] = {FOR_LANES(ROW_START, )};
            for (long j = 0; j < width; j += GROUP) {
                long at = j + GROUP <= width ? j : width - GROUP;
                transpose_tile(to + at * BLOCK_ROWS, BLOCK_ROWS, starts, at);
            }
        } else
            for (long i = 0; i < LANES; i++) {
                const real *row = start + (i < live ? first + i : 0) * column.stride;
                for (long j = 0; j < width; j++) to[j * BLOCK_ROWS + i] = row[j * column.step];
            }
    }
}

/* Results are contiguous. */
OUTLINE void scatter(const real *from, const Block *block, long index, long width) {
    real *rows = block->columns[index].start + block->first * width;
    for (long live = block->live; live > 0; live -= LANES, from += LANES, rows += LANES * width) {
        if (width == 1) store_some(rows, load(from), live);
        else if (width >= GROUP && live >= LANES)
            for (long j = 0; j < width; j += GROUP) {
                long at = j + GROUP <= width ? j : width - GROUP;
                untranspose_tile(rows + at, width, from + at * BLOCK_ROWS, BLOCK_ROWS);
            }
        else
            for (long i = 0; i < LANES && i < live; i++)
                for (long j = 0; j < width; j++) rows[i * width + j] = from[j * BLOCK_ROWS + i];
    }
}
#else
INLINE void copy_row(real *to, const real *from, long step, long width) {
    long j = 0;
    if (step == 1)
        for (; j + LANES <= width; j += LANES) store(to + j, load(from + j));
    else if (step == 0)
        for (; j + LANES <= width; j += LANES) store(to + j, repeat(from));
    for (; j < width; j++) to[j] = from[j * step];
}

OUTLINE void gather(real *to, const Block *block, long index, long width) {
    const Column column = block->columns[index];
    for (long i = 0; i < BLOCK_ROWS; i++) {
        long row = block->first + (i < block->live ? i : 0);
        copy_row(to + i * width, column.start + row * column.stride, column.step, width);
    }
}

OUTLINE void scatter(const real *from, const Block *block, long index, long width) {
    copy_row(block->columns[index].start + block->first * width, from, 1, block->live * width);
}
#endif

/* The rows that fill up a block add nothing to any total, since their cotangents are zero. */
OUTLINE void gather_weights(real *to, const Block *block, long index, long width) {
    gather(to, block, index, width);
    if (block->live == BLOCK_ROWS) return;
#if ROWS_IN_LANES
    for (long i = block->live / LANES * LANES; i < BLOCK_ROWS; i += LANES) {
        vec is_live = first_lanes(block->live - i);
        for (real *at = to + i; at < to + width * BLOCK_ROWS; at += BLOCK_ROWS)
            store(at, choose(is_live, load(at), splat(0)));
    }
#else
    for (long i = block->live * width; i < BLOCK_ROWS * width; i++) to[i] = 0;
#endif
}

INLINE void mark_live(real *to, const Block *block) {
    for (long i = 0; i < BLOCK_ROWS; i++) to[i] = i < block->live;
}

typedef void Sweep(real *shared, real *scratch, const Batch *batch, long shard);

/* Threads of the kernel's own would compete with those that torch keeps spinning between its ops. */
typedef struct {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*thread_number)(void), (*thread_count)(void);
} OpenMP;

typedef struct {
    real *memory;
    const OpenMP *pool;
    Sweep *sweep;
    const Batch *batch;
} Team;

/* OpenMP may give fewer threads than were asked for. */
static void take_shards(void *argument) {
    const Team *team = argument;
    Mode mode = get_mode();
    set_mode(mode | FLUSH_DENORMALS);
    for (long shard = team->pool->thread_number(); shard < team->batch->shards; shard += team->pool->thread_count())
        team->sweep(team->memory, team->memory + SHARED_SIZE + shard * SCRATCH_SIZE, team->batch, shard);
    set_mode(mode);
    leave_vectors();
}

INLINE void share(Team *team, Sweep *sweep, const Batch *batch) {
    team->sweep = sweep, team->batch = batch;
    if (batch->shards == 1) sweep(team->memory, team->memory + SHARED_SIZE, batch, 0);
    else leave_vectors(), team->pool->parallel(take_shards, team, batch->shards, 0);
}
