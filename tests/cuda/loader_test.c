// Finding the CUDA module. scripts/check-cuda tries it on machines that lack a driver or a GPU.
#include "interface_hash.h"
#include "support/test.h"
#include "tensor/backend.h"

#include <dlfcn.h>
#include <stdlib.h>

START_TEST(a_module_that_is_missing_or_foreign_is_an_error) {
    setenv("REEL_CUDA_MODULE", "/nowhere/libreel_cuda.so", 1);
    ASSERT_FAILS(reel_device_status(REEL_CUDA), REEL_ERROR_DEVICE,
                 "cuda:0 cannot be used: the CUDA module cannot be loaded: /nowhere/");
    setenv("REEL_CUDA_MODULE", "libm.so.6", 1);
    ASSERT_FAILS(reel_check(reel_tensor_new(REEL_SHAPE(1), REEL_FLOAT32, REEL_CUDA)),
                 REEL_ERROR_DEVICE, "libm.so.6 is not Reel's CUDA module");
    unsetenv("REEL_CUDA_MODULE");
}
END_TEST

START_TEST(a_module_refuses_a_library_of_another_build) {
    void *module = dlopen(getenv("REEL_CUDA_MODULE"), RTLD_NOW);
    ck_assert_ptr_nonnull(module);
    BackendEntry entry;
    *(void **)&entry = dlsym(module, BACKEND_ENTRY_NAME);
    const Backend *backend = NULL;
    int devices = 0;
    ASSERT_FAILS(entry(&(HostServices){INTERFACE_HASH ^ 1, reel_fail}, &backend, &devices),
                 REEL_ERROR_DEVICE, "another build of Reel");
    ck_assert_ptr_null(backend);
}
END_TEST

// With a GPU as the test device, the module is loaded before any test starts.
TESTS {
    if (getenv("REEL_CUDA_MODULE"))
        tcase_add_test(tests, a_module_refuses_a_library_of_another_build);
    if (test_device() == REEL_CPU)
        tcase_add_test(tests, a_module_that_is_missing_or_foreign_is_an_error);
}
