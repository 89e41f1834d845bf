# Writes the bytes of PROGRAM to OUTPUT as C.
file(READ "${PROGRAM}" hex HEX)
string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${hex}")
file(WRITE "${OUTPUT}" "#include <stddef.h>\n"
     "const unsigned char hdf5_helper_image[] = {\n${bytes}};\n"
     "const size_t hdf5_helper_image_bytes = sizeof hdf5_helper_image;\n")
