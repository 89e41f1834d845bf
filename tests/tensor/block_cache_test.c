// The allocator only does arithmetic on addresses, so a made-up device of 1 MiB serves.
#include "support/sweep.h"
#include "tensor/block_cache.h"
#include "tensor/context.h"

enum { CAPACITY = 1 << 20, SEGMENT = 1 << 18, ALIGNMENT = 64 };

static size_t reserved, reservations;

static reel_status reserve(reel_device device, size_t bytes, Buffer *segment) {
    (void)device;
    if (reserved + bytes > CAPACITY) return fail(REEL_ERROR_MEMORY, "the device is full");
    reserved += bytes;
    segment->address = ++reservations * CAPACITY;
    return REEL_OK;
}

static void release(reel_device device, Buffer segment, size_t bytes) {
    (void)device;
    ck_assert_uint_eq(segment.address % CAPACITY, 0);
    reserved -= bytes;
}

static const Backend backend = {.alignment = ALIGNMENT, .reserve = reserve, .release = release};

START_TEST(blocks_never_overlap_and_join_up_again) {
    BlockCache *cache = block_cache_new(&backend, REEL_CPU, SEGMENT);
    struct {
        Block *block;
        Buffer buffer;
        size_t bytes;
    } live[40] = {{0}};
    Draws draws = {.key = 7};
    for (int round = 0; round < 5000; round++) {
        const int64_t at = draw_between(&draws, 0, REEL_COUNT(live) - 1);
        block_free(live[at].block);
        live[at].bytes = (size_t)draw_between(&draws, 1, round % 4 ? 300 : 30000);
        ASSERT_OK(block_allocate(cache, live[at].bytes, &live[at].block, &live[at].buffer));
        const uintptr_t start = live[at].buffer.address;
        int touching = start % ALIGNMENT != 0;
        for (size_t i = 0; i < REEL_COUNT(live); i++)
            touching += live[i].buffer.address < start + live[at].bytes &&
                        start < live[i].buffer.address + live[i].bytes;
        if (touching != 1) ck_abort_msg("round %d", round);
    }
    for (size_t i = 0; i < REEL_COUNT(live); i++) block_free(live[i].block);
    ck_assert_uint_eq(block_cache_usage(cache).in_use, 0);
    ck_assert_uint_ge(reserved, SEGMENT);
    block_cache_trim(cache);
    ck_assert_uint_eq(reserved, 0);
    block_cache_free(cache);
}
END_TEST

START_TEST(cached_segments_make_way_for_a_large_block) {
    BlockCache *cache = block_cache_new(&backend, REEL_CPU, SEGMENT);
    Block *block = NULL, *refused = NULL;
    Buffer first, again;
    ASSERT_OK(block_allocate(cache, 100, &block, &first));
    block_free(block);
    ASSERT_OK(block_allocate(cache, SEGMENT, &block, &again));
    ck_assert_uint_eq(again.address, first.address);
    block_free(block);
    ASSERT_OK(block_allocate(cache, CAPACITY, &block, &again));
    ASSERT_FAILS(block_allocate(cache, 1, &refused, &again), REEL_ERROR_MEMORY, "device is full");
    block_cache_free(cache);
    ck_assert_uint_eq(reserved, CAPACITY);
    block_free(block);
    ck_assert_uint_eq(reserved, 0);
}
END_TEST

// Or else a process could hold twice its limit, and be killed.
START_TEST(they_make_way_near_the_limit_too) {
    BlockCache *cache = block_cache_new(&backend, REEL_CPU, SEGMENT);
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, (int64_t)memory_held() + 2 * SEGMENT));
    for (size_t bytes = SEGMENT; bytes < SEGMENT + 3 * ALIGNMENT; bytes += ALIGNMENT) {
        Block *block = NULL;
        ASSERT_OK(block_allocate(cache, bytes, &block, &(Buffer){0}));
        ck_assert_uint_eq(reserved, bytes);
        block_free(block);
    }
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 0));
    block_cache_free(cache);
}
END_TEST

TESTS {
    tcase_add_test(tests, blocks_never_overlap_and_join_up_again);
    tcase_add_test(tests, cached_segments_make_way_for_a_large_block);
    tcase_add_test(tests, they_make_way_near_the_limit_too);
}
