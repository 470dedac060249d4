/* The way in for tensors. Asking Python for each one's address, shape and strides would take longer than a small
   kernel does, so they are read and checked here, through DLPack's C interface. */

typedef struct {
    char *data;
    int device, device_number, rank;
    unsigned dtype;
    const number *shape, *strides;
    number byte_offset;
} DLTensor;

#define DLPACK_CPU 1
enum { DONE, UNSUITED, NOT_CONTIGUOUS };
/* What a tensor's first axis counts, before the axes that `sizes` lists. */
enum { NOTHING, ROWS, BLOCKS };

typedef struct {
    number dtype, reals_each, leading, limit, rank;
    const number *sizes;
} Expected;

typedef struct {
    int (*describe)(void *tensor, DLTensor *);
    void *(*tuple_item)(void *tuple, number index);
    void (*clear_error)(void);
    void *(*release_gil)(void);
    void (*acquire_gil)(void *);
    OpenMP pool;
} Host;

typedef struct {
    real *memory;
    const Host *host;
    const Expected *expected;
    number tensors, rows_per_shard, rows_worth_releasing;
} Call;

static int are_below(number limit, const number *start, long rows, long stride, long width, long step) {
    int is_within = 1;
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < width; j++) is_within &= (__UINT64_TYPE__)start[i * stride + j * step] < limit;
    return is_within;
}

/* The first tensor with rows sets the batch's count. An axis of length one may have any stride. */
static int bind(Column *column, const DLTensor *tensor, const Expected *expected, Batch *batch) {
    long skipped = expected->leading != NOTHING, span = 1, is_even = 1;
    if (!tensor->data || tensor->device != DLPACK_CPU || tensor->dtype != expected->dtype) return UNSUITED;
    if (tensor->rank != skipped + expected->rank) return UNSUITED;
    if (expected->leading == ROWS && !batch->count) batch->count = tensor->shape[0];
    if (skipped && tensor->shape[0] != (expected->leading == ROWS ? batch->count : blocks_in(batch))) return UNSUITED;
    number step = 1;
    for (long axis = tensor->rank - 1; axis >= skipped; span *= tensor->shape[axis--]) {
        if (tensor->shape[axis] != expected->sizes[axis - skipped]) return UNSUITED;
        if (tensor->shape[axis] == 1) continue;
        if (span == 1 && expected->leading == ROWS) step = tensor->strides[axis];
        is_even &= tensor->strides[axis] == span * step;
    }
    if (expected->leading == BLOCKS && tensor->shape[0] > 1) is_even &= tensor->strides[0] == span;
    if (!is_even) return NOT_CONTIGUOUS;
    void *start = tensor->data + tensor->byte_offset;
    number stride = skipped ? tensor->strides[0] : 0, rows = skipped ? batch->count : 1;
    if (expected->limit && !are_below(expected->limit, start, rows, stride, span, step)) return UNSUITED;
    /* Of an integer that is wider than a real, the kernel needs only the low half. */
    *column = (Column){start, stride * expected->reals_each, step * expected->reals_each};
    return DONE;
}

OUTLINE void run(const Call *call, const Batch *batch) {
    Team team = {call->memory, &call->host->pool};
    step(call->memory, call->memory + SHARED_SIZE, batch, &team);
}

/* Called with the GIL, on a tuple of the inputs and then the outputs. */
int mxjit_call(const Call *call, void *tensors, int threads) {
    const Host *host = call->host;
    Column columns[call->tensors];
    Batch batch = {columns, 0, 0};
    for (long i = 0; i < call->tensors; i++) {
        DLTensor tensor;
        void *item = host->tuple_item(tensors, i);
        if (!item || host->describe(item, &tensor)) return host->clear_error(), UNSUITED;
        int outcome = bind(columns + i, &tensor, call->expected + i, &batch);
        if (outcome != DONE) return outcome;
    }
    if (!batch.count || (IS_WHOLE && batch.count > BLOCK_ROWS)) return UNSUITED;
    long limits[] = {blocks_in(&batch), batch.count / call->rows_per_shard, host->pool.parallel ? threads : 1};
    batch.shards = SHARDS;
    /* One whole block is shared nest by nest, so only the threads limit that. */
    for (long i = IS_WHOLE ? 2 : 0; i < sizeof limits / sizeof *limits; i++)
        if (limits[i] < batch.shards) batch.shards = limits[i] > 1 ? limits[i] : 1;

    void *released = batch.count >= call->rows_worth_releasing ? host->release_gil() : 0;
    Mode mode = get_mode();
    set_mode(mode | FLUSH_DENORMALS);
    run(call, &batch);
    set_mode(mode);
    leave_vectors();
    if (released) host->acquire_gil(released);
    return DONE;
}
