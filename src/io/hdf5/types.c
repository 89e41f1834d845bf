#include "io/hdf5/types.h"

static hid_t unless_failed(hid_t id, bool worked) {
    if (worked) return id;
    hdf5_close(id);
    return H5I_INVALID_HID;
}

static hid_t half_type(size_t exponent_bits) {
    const size_t mantissa_bits = 15 - exponent_bits;
    const hid_t type = H5Tcopy(H5T_NATIVE_FLOAT);
    return unless_failed(
        type, H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits) >= 0 &&
                  H5Tset_size(type, 2) >= 0 &&
                  H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1) >= 0);
}

// The enumeration that h5py takes for NumPy's bool.
static hid_t bool_type(void) {
    const hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    return unless_failed(type, H5Tenum_insert(type, "FALSE", &(int8_t){0}) >= 0 &&
                                   H5Tenum_insert(type, "TRUE", &(int8_t){1}) >= 0);
}

static hid_t text_type(size_t bytes) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    return unless_failed(type,
                         H5Tset_size(type, bytes) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0);
}

hid_t hdf5_type_of(const Form *form) {
    if (form->text_bytes) return text_type(form->text_bytes);
    switch (form->dtype) {
    case REEL_FLOAT32: return H5Tcopy(H5T_NATIVE_FLOAT);
    case REEL_FLOAT64: return H5Tcopy(H5T_NATIVE_DOUBLE);
    case REEL_INT64: return H5Tcopy(H5T_NATIVE_INT64);
    case REEL_UINT8: return H5Tcopy(H5T_NATIVE_UINT8);
    case REEL_BOOL: return bool_type();
    case REEL_BFLOAT16: return half_type(8);
    case REEL_FLOAT16: return half_type(5);
    case REEL_DTYPE_INVALID: break;
    }
    return H5I_INVALID_HID;
}

hid_t hdf5_space_of(const Form *form) {
    hsize_t size[REEL_MAX_RANK];
    for (int axis = 0; axis < form->shape.rank; axis++)
        size[axis] = (hsize_t)form->shape.size[axis];
    return form->shape.rank ? H5Screate_simple(form->shape.rank, size, NULL)
                            : H5Screate(H5S_SCALAR);
}
