/* Rows come from the caller's arrays in any order, and are turned so that each lies in one lane. */

typedef __INT64_TYPE__ number;

/* One of the caller's arrays. The stride counts reals. */
typedef struct {
    real *start;
    number stride;
} Column;

/* The start of each row of an array that is too large for the cache. A list ends in one of no bytes. */
typedef struct {
    const char *start;
    number stride, bytes;
} Distant;

/* `order` has the numbers of this batch's `count` rows, and `known` numbers in all. */
typedef struct {
    const Column *columns;
    const Distant *distant;
    const number *order;
    number count, known;
    real *const *operands;
} Batch;

/* BLOCK_ROWS row numbers, of which the first `live` belong to the batch. */
typedef struct {
    const Column *columns;
    const Distant *distant;
    const number *rows, *upcoming;
    number index, live;
} Block;

INLINE long shards_in(const Batch *batch) { return SHARDS; }
INLINE long blocks_in(const Batch *batch) { return (batch->count + BLOCK_ROWS - 1) / BLOCK_ROWS; }

OUTLINE const number *filled_up(number *rows, const Batch *batch, long first) {
    for (long i = 0; i < BLOCK_ROWS; i++) rows[i] = batch->order[first + i < batch->count ? first + i : 0];
    return rows;
}

/* Scratch memory begins with room for a short block's row numbers. */
INLINE void open_block(Block *block, const Batch *batch, long first, real *scratch) {
    block->columns = batch->columns, block->distant = batch->distant;
    block->index = first / BLOCK_ROWS, block->live = batch->count - first;
    block->rows = block->live >= BLOCK_ROWS ? batch->order + first : filled_up((number *)scratch, batch, first);
    int looks_ahead = batch->distant->bytes && first + 2 * BLOCK_ROWS <= batch->known;
    block->upcoming = looks_ahead ? batch->order + first + BLOCK_ROWS : 0;
}

OUTLINE void prefetch(const Distant *each, const number *rows, long count) {
    for (; each->bytes; each++)
        for (long i = 0; i < count; i++) {
            const char *row = each->start + rows[i] * each->stride, *last = row + each->bytes - 1;
            for (row -= (unsigned long)row % 64; row <= last; row += 64) __builtin_prefetch(row);
        }
    /* Otherwise gcc finds that this function does nothing, and drops the calls. */
    __asm__ volatile("");
}

/* Ask for some of the next block's rows. A core has about ten requests under way, and stalls if it is given more. */
INLINE void look_ahead(const Block *block, long first, long count) {
    if (block->upcoming) prefetch(block->distant, block->upcoming + first, count);
}

OUTLINE void gather_column(real *to, const real *start, long stride, const number *rows) {
#define ENTRY(i, stride) start[rows[first + (i)] * (stride)]
    if (stride == 1)
        for (long first = 0; first < BLOCK_ROWS; first += LANES) store(to + first, (vec){FOR_LANES(ENTRY, 1)});
    else
        for (long first = 0; first < BLOCK_ROWS; first += LANES) store(to + first, (vec){FOR_LANES(ENTRY, stride)});
}

/* The last tile overlaps the one before, so that nothing past a row's end is read. */
INLINE void gather_tiles(real *to, const real *start, long stride, const number *rows, long width) {
    for (long first = 0; first < BLOCK_ROWS; first += LANES, to += LANES) {
#define ROW_START(i, x) start + rows[first + (i)] * stride
        const real *starts[LANES] = {FOR_LANES(ROW_START, )};
        for (long j = 0; j + GROUP <= width; j += GROUP) transpose_tile(to + j * BLOCK_ROWS, BLOCK_ROWS, starts, j);
        if (width % GROUP) transpose_tile(to + (width - GROUP) * BLOCK_ROWS, BLOCK_ROWS, starts, width - GROUP);
    }
}

INLINE void gather(real *to, const Block *block, long index, long width) {
    const Column *column = block->columns + index;
    if (width >= GROUP) gather_tiles(to, column->start, column->stride, block->rows, width);
    else
        for (long j = 0; j < width; j++)
            gather_column(to + j * BLOCK_ROWS, column->start + j, column->stride, block->rows);
}

INLINE void gather_weights(real *to, const Block *block, long index, long width) {
    const Column *column = block->columns + index;
    if (column->stride) gather(to, block, index, 1);
    else
        for (long i = 0; i < BLOCK_ROWS; i += LANES) store(to + i, repeat(column->start));
    for (long i = block->live > 0 ? block->live : 0; i < BLOCK_ROWS; i++) to[i] = 0;
}

OUTLINE void scatter(const real *from, const Block *block, long index, long width) {
    const Column *column = block->columns + index;
    for (long i = 0; i < BLOCK_ROWS && i < block->live; i++) {
        real *row = column->start + block->rows[i] * column->stride;
        for (long j = 0; j < width; j++) row[j] = from[j * BLOCK_ROWS + i];
    }
}
